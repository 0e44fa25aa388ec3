#include "bbd/worker/replication/replica_set.hpp"

#include "common/async/sync.hpp"

namespace cistern::replication {
namespace {

Task<> keep_first_error(Async<> task, Status& outcome) {
  const Status done = co_await task;
  if (outcome) outcome = done;
}

}  // namespace

Async<> for_each_replica_holder(Clock& clock, const fabric::Rpc& rpc,
                                const std::function<Async<>(NodeId)>& each) {
  const std::vector<NodeId> replica_set = rpc.member(rpc.self()).replica_set;
  Status outcome = kDone;
  Gate all(clock);
  for (const NodeId replica_holder : replica_set)
    all.spawn(keep_first_error(each(replica_holder), outcome));
  co_await all.join();
  // A holder that has been added meanwhile lacks what the others were sent.
  if (rpc.member(rpc.self()).replica_set != replica_set)
    co_return fail(EIO, "a replica holder was replaced");
  co_return outcome;
}

}  // namespace cistern::replication
