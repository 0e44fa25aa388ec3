#include "bbd/protect/partners.hpp"

#include "common/async/sync.hpp"

namespace cistern::protect {
namespace {

Task<> keep_failure(Async<> task, Status& outcome) {
  const Status done = co_await task;
  if (outcome) outcome = done;
}

}  // namespace

Async<> for_partners(Clock& clock, const fabric::Rpc& rpc,
                     const std::function<Async<>(NodeId)>& each) {
  const std::vector<NodeId> partners = rpc.member(rpc.self()).partners;
  Status outcome = kDone;
  Gate all(clock);
  for (const NodeId partner : partners) all.spawn(keep_failure(each(partner), outcome));
  co_await all.join();
  // One that has joined meanwhile lacks what the others have.
  if (rpc.member(rpc.self()).partners != partners) co_return fail(EIO, "a partner was replaced");
  co_return outcome;
}

}  // namespace cistern::protect
