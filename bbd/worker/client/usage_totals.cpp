#include "bbd/worker/client/usage_totals.hpp"

#include "bbd/worker/metadata/undo_protocol.hpp"

namespace cistern::client {

UsageTotals::UsageTotals(Clock& clock, fabric::Rpc& rpc, Stores& stores)
    : rpc_(rpc),
      space_(clock, rpc.node_count(), [this, &stores] { return count_space(stores); }),
      inodes_(clock, rpc.node_count(), [this] { return count_inodes(); }) {
  rpc.service().add(this, &UsageTotals::sum_space);
  rpc.service().add(this, &UsageTotals::sum_inodes);
}

/// What the shards retain counts as free, since a write that needs the room gets it.
Async<store::Space> UsageTotals::count_space(Stores& stores) {
  CO_TRY_LET(space, co_await stores.space());
  const metadata::CountRetained request;
  CO_TRY_LET(shards, co_await rpc_.call_all(request));
  for (const uint64_t retained : shards) space.used_bytes -= std::min(space.used_bytes, retained);
  co_return space;
}

Async<metadata::InodeCount> UsageTotals::count_inodes() {
  const metadata::CountInodes request;
  CO_TRY_LET(shards, co_await rpc_.call_all(request));
  metadata::InodeCount total;
  for (const metadata::InodeCount& count : shards) {
    total.used += count.used;
    total.limit += count.limit;
  }
  co_return total;
}

}  // namespace cistern::client
