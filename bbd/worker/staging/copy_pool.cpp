#include "bbd/worker/staging/copy_pool.hpp"

#include "bbd/worker/cache/lazy/protocol.hpp"

namespace cistern::worker {

using stage::WorkItem;

CopyPool::CopyPool(Clock& clock, fabric::Rpc& rpc, stage::Trees trees, const Assignment& assignment)
    : rpc_(rpc),
      trees_(trees),
      limiter_(clock, assignment.staging),
      streams_(clock, rpc, limiter_),
      complete_in_(assignment.plan.is_lazy() ? Epoch{} : Epoch{1}),
      is_cache_(assignment.plan.cache() != nullptr),
      copy_permits_(clock, depth()) {
  rpc_.service().add(this, &CopyPool::serve_throttle);
  rpc_.service().add(this, &CopyPool::carry_out);
}

Async<WorkItem::Reply> CopyPool::assign(NodeId worker, const WorkItem& work_item) {
  if (!work_item.is_for_files()) co_return co_await rpc_.call(worker, work_item);
  const stage::StreamSlot stream = co_await take_stream(work_item.purpose());
  CO_TRY(co_await throttle(work_item.bytes(), false));
  co_return co_await rpc_.call(worker, work_item);
}

Async<> CopyPool::before_replacing(std::vector<Location> paths) {
  const Epoch epoch = rpc_.epoch();
  if (epoch == complete_in_ || paths.empty() || paths.front().in_buffer()) co_return kDone;
  lazy::Detach request;
  for (const Location& path : paths) request.paths.push_back(path.text());
  CO_TRY_LET(lacking, co_await rpc_.call_all(request));
  if (!is_cache_ && std::ranges::count(lacking, true) == 0) complete_in_ = epoch;
  co_return kDone;
}

Async<> CopyPool::throttle(uint64_t bytes, bool ahead) {
  if (!limiter_.limits_bytes()) co_return kDone;
  const Throttle request{bytes, ahead};
  co_return co_await rpc_.call(kLeader, request);
}

Async<> CopyPool::serve_throttle(const Throttle& request) {
  co_await limiter_.throttle(request.bytes, request.ahead);
  co_return kDone;
}

Async<WorkItem::Reply> CopyPool::carry_out(const WorkItem& work_item) {
  const Semaphore::Permit permit = co_await copy_permits_.acquire();
  WorkItem::Reply reply = co_await stage::carry_out(trees_, work_item);
  tally_.count(work_item, reply);
  co_return reply;
}

void Tally::count(const WorkItem& work_item, const WorkItem::Reply& reply) {
  if (!work_item.is_for_files()) return;
  const bool whole = work_item.work == WorkItem::Work::kFiles;
  for (size_t index = 0; index < reply.outcomes.size(); ++index) {
    if (!reply.outcomes[index]) continue;
    const stage::Copy& copy = work_item.copies[index];
    Moved& moved = copy.source.in_buffer() ? drained : staged_in;
    moved.bytes += whole ? copy.info.size : work_item.bytes();
    if (whole || work_item.work == WorkItem::Work::kStubs ||
        work_item.part.range.end == copy.info.size)
      ++moved.files;
  }
}

}  // namespace cistern::worker
