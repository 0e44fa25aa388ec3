// Sums the buffer's space and inodes over all members, for statfs(2).
//
// Clients ask the leader, which asks the members once for all who are waiting. Otherwise a statfs
// on every node would have all nodes talk to all others.
#pragma once

#include "bbd/worker/client/stores.hpp"
#include "bbd/worker/metadata/protocol.hpp"
#include "common/runtime/coalescer.hpp"

namespace cistern::client {

/// From any client to the leader. The reply has the capacity and use of all stores.
struct SumSpace {
  static constexpr std::string_view kName = "usage.space";
  static constexpr bool kRepeatable = true;
  using Reply = store::Space;
};

/// From any client to the leader. The reply has the inodes and limits of all shards.
struct SumInodes {
  static constexpr std::string_view kName = "usage.inodes";
  static constexpr bool kRepeatable = true;
  using Reply = metadata::InodeCount;
};

/// Serves those two requests. Each member's ClientLayer has one, but only the leader's is asked.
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
