#include "bbd/worker/streams.hpp"

namespace cistern::worker {

Streams::Streams(Clock& clock, fabric::Rpc& rpc, Allowance& allowance)
    : clock_(clock),
      rpc_(rpc),
      allowance_(allowance),
      last_ticket_(static_cast<uint64_t>(clock.wall_ns())) {
  rpc_.service().add(this, &Streams::lend);
  rpc_.service().add(this, &Streams::use);
}

Task<stage::Stream> Streams::take(stage::Purpose purpose) {
  if (!allowance_.limits_streams()) co_return nullptr;
  if (rpc_.self() == kLeader) co_return co_await allowance_.take_stream(purpose);
  const uint64_t number = ++last_ticket_;
  const auto ticket = std::make_shared<Ticket>(Ticket{Signal(clock_), leader_is_silent_});
  tickets_[number] = ticket;
  detach(ask_leader({rpc_.self(), number, purpose}, ticket));
  while (!ticket->may_start) co_await ticket->changed.wait();
  co_return stage::Stream(ticket.get(), [this, number](Ticket* given_back) {
    given_back->changed.notify_all();
    tickets_.erase(number);
  });
}

Task<> Streams::ask_leader(TakeStream request, std::shared_ptr<Ticket> ticket) {
  const Status answered = co_await rpc_.call(kLeader, request);
  leader_is_silent_ = !answered;
  ticket->may_start = true;
  ticket->changed.notify_all();
}

Async<> Streams::lend(const TakeStream& request) {
  const uint32_t silences = silences_[request.worker];
  const stage::Stream stream = co_await allowance_.take_stream(request.purpose);
  if (silences_[request.worker] != silences) co_return kDone;
  const UseStream offer{request.ticket};
  const Status used = co_await rpc_.call(request.worker, offer);
  if (!used) ++silences_[request.worker];
  co_return kDone;
}

Async<> Streams::use(const UseStream& request) {
  leader_is_silent_ = false;
  if (!tickets_.contains(request.ticket)) co_return kDone;
  const std::shared_ptr<Ticket> ticket = tickets_.at(request.ticket);
  ticket->may_start = true;
  ticket->changed.notify_all();
  while (tickets_.contains(request.ticket)) co_await ticket->changed.wait();
  co_return kDone;
}

}  // namespace cistern::worker
