#include "bbd/worker/guest_crew.hpp"

#include "stage/directives.hpp"

namespace cistern::worker {

/// Where the buffer keeps some bytes says nothing of the job's nodes, so those take turns.
class GuestCrews::Crew final : public stage::Crew {
 public:
  Crew(GuestCrews& owner, uint32_t volume) : owner_(owner), volume_(volume) {}

  [[nodiscard]] uint32_t size() const override { return owner_.rpc_.node_count(); }

  Async<stage::Piece::Reply> assign(NodeId /*worker*/, const stage::Piece& piece) override {
    const stage::Stream stream = co_await owner_.staging_.crew.take_stream(piece.purpose());
    CO_TRY(co_await owner_.staging_.crew.pay(piece.bytes(), false));
    const NodeId next{turn_++ % size()};
    const GuestPiece request{volume_, piece};
    co_return co_await owner_.rpc_.call(owner_.rpc_.member(next).heir.value_or(next), request);
  }

  Async<> before_replacing(std::vector<std::string> paths) override {
    return owner_.staging_.crew.before_replacing(std::move(paths));
  }

 private:
  GuestCrews& owner_;
  uint32_t volume_;
  uint32_t turn_ = 0;
};

GuestCrews::GuestCrews(const stage::Context& staging, fabric::Rpc& rpc, FindGuest find)
    : staging_(staging), rpc_(rpc), find_(std::move(find)) {
  rpc.service().add(this, &GuestCrews::carry_out);
}

Task<Outcome> GuestCrews::run(uint32_t volume, const Staging& directive, const JobFacts& job,
                              const std::string& redirect) {
  const auto guest = co_await find_(volume);
  if (!guest) co_return Outcome{.failure = guest.error().within(directive.place).message};
  Crew crew(*this, volume);
  const stage::Context context{
      staging_.clock, {(*guest)->tree(), staging_.trees.backing}, crew, staging_.terms};
  co_return co_await stage::run_directives(context, {&directive, 1}, job, redirect);
}

Async<stage::Piece::Reply> GuestCrews::carry_out(const GuestPiece& request) {
  CO_TRY_LET(guest, co_await find_(request.volume));
  const stage::Trees trees{guest->tree(), staging_.trees.backing};
  stage::Piece::Reply reply = co_await stage::carry_out(trees, request.piece);
  tally_.count(request.piece, reply);
  co_return reply;
}

}  // namespace cistern::worker
