// The leader's sums over all members, so that a statfs on every node is no all-to-all.
#pragma once

#include "bbd/fs/stores.hpp"
#include "bbd/meta/protocol.hpp"
#include "bbd/runtime/ferry.hpp"

namespace cistern::fs {

struct SumSpace {
  static constexpr std::string_view kName = "census.space";
  static constexpr bool kRepeatable = true;
  using Reply = store::Space;
};

struct SumInodes {
  static constexpr std::string_view kName = "census.inodes";
  static constexpr bool kRepeatable = true;
  using Reply = meta::InodeCount;
};

class Census {
 public:
  Census(Clock& clock, fabric::Rpc& rpc, Stores& stores);

 private:
  Async<store::Space> sum_space(const SumSpace& /*request*/) { return space_.take(); }
  Async<meta::InodeCount> sum_inodes(const SumInodes& /*request*/) { return inodes_.take(); }
  Async<store::Space> count_space(Stores& stores);
  Async<meta::InodeCount> count_inodes();

  fabric::Rpc& rpc_;
  Ferry<store::Space> space_;
  Ferry<meta::InodeCount> inodes_;
};

}  // namespace cistern::fs
