#include "bbd/worker/crew.hpp"

#include "bbd/lazy/protocol.hpp"

namespace cistern::worker {
namespace {

using stage::Piece;

constexpr size_t kConcurrentCopies = 4;

}  // namespace

Crew::Crew(Clock& clock, fabric::Rpc& rpc, stage::Trees trees, const Assignment& assignment)
    : rpc_(rpc),
      trees_(trees),
      allowance_(clock, assignment.staging),
      streams_(clock, rpc, allowance_),
      complete_in_(assignment.plan.is_lazy() ? Epoch{} : Epoch{1}),
      is_cache_(assignment.plan.cache() != nullptr),
      copiers_(clock, kConcurrentCopies) {
  rpc_.service().add(this, &Crew::take_payment);
  rpc_.service().add(this, &Crew::carry_out);
}

Async<Piece::Reply> Crew::assign(NodeId worker, const Piece& piece) {
  if (!piece.is_for_files()) co_return co_await rpc_.call(worker, piece);
  const stage::Stream stream = co_await take_stream(piece.purpose());
  CO_TRY(co_await pay(piece.bytes(), false));
  co_return co_await rpc_.call(worker, piece);
}

Async<> Crew::before_replacing(std::vector<std::string> paths) {
  const Epoch epoch = rpc_.epoch();
  if (epoch == complete_in_ || paths.empty() || stage::Trees::in_buffer(paths.front()))
    co_return kDone;
  const lazy::Detach request{std::move(paths)};
  CO_TRY_LET(lacking, co_await rpc_.call_all(request));
  if (!is_cache_ && std::ranges::count(lacking, true) == 0) complete_in_ = epoch;
  co_return kDone;
}

Async<> Crew::pay(uint64_t bytes, bool ahead) {
  if (!allowance_.limits_bytes()) co_return kDone;
  const Pay request{bytes, ahead};
  co_return co_await rpc_.call(kLeader, request);
}

Async<> Crew::take_payment(const Pay& request) {
  co_await allowance_.pay(request.bytes, request.ahead);
  co_return kDone;
}

Async<Piece::Reply> Crew::carry_out(const Piece& piece) {
  const Semaphore::Permit turn = co_await copiers_.acquire();
  Piece::Reply reply = co_await stage::carry_out(trees_, piece);
  tally_.count(piece, reply);
  co_return reply;
}

/// A file in parts counts with its last.
void Tally::count(const Piece& piece, const Piece::Reply& reply) {
  if (!piece.is_for_files()) return;
  const bool whole = piece.work == Piece::Work::kFiles;
  for (size_t index = 0; index < reply.outcomes.size(); ++index) {
    if (!reply.outcomes[index]) continue;
    const stage::Copy& copy = piece.copies[index];
    Moved& moved = stage::Trees::in_buffer(copy.source) ? drained : staged_in;
    moved.bytes += whole ? copy.info.size : piece.bytes();
    if (whole || piece.work == Piece::Work::kNames || piece.part.stretch.end == copy.info.size)
      ++moved.files;
  }
}

}  // namespace cistern::worker
