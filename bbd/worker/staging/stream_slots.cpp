#include "bbd/worker/staging/stream_slots.hpp"

namespace cistern::worker {

StreamSlots::StreamSlots(Clock& clock, fabric::Rpc& rpc, StagingLimiter& limiter)
    : clock_(clock),
      rpc_(rpc),
      limiter_(limiter),
      last_ticket_(static_cast<uint64_t>(clock.wall_ns())) {
  rpc_.service().add(this, &StreamSlots::serve_take_stream);
  rpc_.service().add(this, &StreamSlots::serve_use_stream);
}

Task<stage::StreamSlot> StreamSlots::take(stage::Purpose purpose) {
  if (!limiter_.limits_streams()) co_return nullptr;
  if (rpc_.self() == kLeader) co_return co_await limiter_.take_stream(purpose);
  const uint64_t number = ++last_ticket_;
  const auto ticket = std::make_shared<Ticket>(Ticket{Signal(clock_), leader_is_silent_});
  tickets_[number] = ticket;
  detach(ask_leader({rpc_.self(), number, purpose}, ticket));
  while (!ticket->may_start) co_await ticket->changed.wait();
  co_return stage::StreamSlot(ticket.get(), [this, number](Ticket* released) {
    released->changed.notify_all();
    tickets_.erase(number);
  });
}

Task<> StreamSlots::ask_leader(TakeStream request, std::shared_ptr<Ticket> ticket) {
  const Status answered = co_await rpc_.call(kLeader, request);
  leader_is_silent_ = !answered;
  ticket->may_start = true;
  ticket->changed.notify_all();
}

Async<> StreamSlots::serve_take_stream(const TakeStream& request) {
  const uint32_t failures = failed_callbacks_[request.worker];
  const stage::StreamSlot stream = co_await limiter_.take_stream(request.purpose);
  if (failed_callbacks_[request.worker] != failures) co_return kDone;
  const UseStream callback{request.ticket};
  const Status used = co_await rpc_.call(request.worker, callback);
  if (!used) ++failed_callbacks_[request.worker];
  co_return kDone;
}

Async<> StreamSlots::serve_use_stream(const UseStream& request) {
  leader_is_silent_ = false;
  if (!tickets_.contains(request.ticket)) co_return kDone;
  const std::shared_ptr<Ticket> ticket = tickets_.at(request.ticket);
  ticket->may_start = true;
  ticket->changed.notify_all();
  while (tickets_.contains(request.ticket)) co_await ticket->changed.wait();
  co_return kDone;
}

}  // namespace cistern::worker
