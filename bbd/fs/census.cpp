#include "bbd/fs/census.hpp"

namespace cistern::fs {

Census::Census(Clock& clock, fabric::Rpc& rpc, Stores& stores)
    : rpc_(rpc),
      space_(clock, rpc.node_count(), [&stores] { return stores.space(); }),
      inodes_(clock, rpc.node_count(), [this] { return count_inodes(); }) {
  rpc.service().add(this, &Census::sum_space);
  rpc.service().add(this, &Census::sum_inodes);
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
