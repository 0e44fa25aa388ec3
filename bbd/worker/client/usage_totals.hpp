// The leader's sums over all members, so that a statfs on every node is no all-to-all.
#pragma once

#include "bbd/worker/client/stores.hpp"
#include "bbd/worker/metadata/protocol.hpp"
#include "common/runtime/coalescer.hpp"

namespace cistern::client {

struct SumSpace {
  static constexpr std::string_view kName = "census.space";
  static constexpr bool kRepeatable = true;
  using Reply = store::Space;
};

struct SumInodes {
  static constexpr std::string_view kName = "census.inodes";
  static constexpr bool kRepeatable = true;
  using Reply = metadata::InodeCount;
};

class UsageTotals {
 public:
  UsageTotals(Clock& clock, fabric::Rpc& rpc, Stores& stores);

 private:
  Async<store::Space> sum_space(const SumSpace& /*request*/) { return space_.run(); }
  Async<metadata::InodeCount> sum_inodes(const SumInodes& /*request*/) { return inodes_.run(); }
  Async<store::Space> count_space(Stores& stores);
  Async<metadata::InodeCount> count_inodes();

  fabric::Rpc& rpc_;
  Coalescer<store::Space> space_;
  Coalescer<metadata::InodeCount> inodes_;
};

}  // namespace cistern::client
