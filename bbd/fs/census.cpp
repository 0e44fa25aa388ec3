#include "bbd/fs/census.hpp"

#include "bbd/meta/undo_protocol.hpp"

namespace cistern::fs {

Census::Census(Clock& clock, fabric::Rpc& rpc, Stores& stores)
    : rpc_(rpc),
      space_(clock, rpc.node_count(), [this, &stores] { return count_space(stores); }),
      inodes_(clock, rpc.node_count(), [this] { return count_inodes(); }) {
  rpc.service().add(this, &Census::sum_space);
  rpc.service().add(this, &Census::sum_inodes);
}

/// What the shards retain counts as free, since a write that needs the room gets it.
Async<store::Space> Census::count_space(Stores& stores) {
  CO_TRY_LET(space, co_await stores.space());
  const meta::CountRetained request;
  CO_TRY_LET(shards, co_await rpc_.call_all(request));
  for (const uint64_t retained : shards) space.used_bytes -= std::min(space.used_bytes, retained);
  co_return space;
}

Async<meta::InodeCount> Census::count_inodes() {
  const meta::CountInodes request;
  CO_TRY_LET(shards, co_await rpc_.call_all(request));
  meta::InodeCount total;
  for (const meta::InodeCount& count : shards) {
    total.used += count.used;
    total.limit += count.limit;
  }
  co_return total;
}

}  // namespace cistern::fs
