#include "common/control/client.hpp"

#include "common/checksum.hpp"
#include "common/control/socket.hpp"
#include "common/text.hpp"

namespace cistern {
namespace {

constexpr Duration kPingPatience = 2s;

Poller& blocking_poller() {
  static BlockingPoller poller;
  return poller;
}

}  // namespace

Client::Client(Poller& poller, std::string server, std::string address, const Notary* notary)
    : poller_(&poller),
      server_(std::move(server)),
      addresses_{std::move(address)},
      notary_(notary) {
  invariant(is_local_address(addresses_.front()) || notary_ != nullptr,
            "a TCP client has a notary");
}

Client::Client(std::string server, std::string address, const Notary* notary)
    : Client(blocking_poller(), std::move(server), std::move(address), notary) {}

Async<Bytes> Client::exchange(Bytes request, Duration patience, Attachments attachments) const {
  const Result<size_t> active = co_await find_active(patience);
  Result<Bytes> reply = active ? Result(Bytes()) : active.error();
  if (active) {
    const std::string& address = addresses_.at(*active);
    const Instant deadline = deadline_in(patience);
    auto trip = is_local_address(address) ? round_trip(address, request, deadline, attachments)
                                          : exchange_sealed(address, request, deadline);
    reply = co_await trip;
    if (reply) co_return reply;
    size_t failed = *active;
    active_->compare_exchange_strong(failed, kUnknown);
  }
  co_return fail(ENOTCONN, "cannot reach {} at {}: {}", server_, join(addresses_, " or "),
                 reply.error().message);
}

/// A standby does not listen. But the other may hang, or its machine be off, so each is pinged.
Async<size_t> Client::find_active(Duration patience) const {
  if (addresses_.size() == 1) co_return size_t{0};
  if (const size_t known = *active_; known != kUnknown) co_return known;
  const Bytes ping = encode_request(Ping{});
  for (size_t index = 0;; ++index) {
    const Instant deadline = deadline_in(std::min(patience / 2, kPingPatience));
    const auto answer = co_await exchange_sealed(addresses_[index], ping, deadline);
    if (answer) co_return * active_ = index;
    if (index + 1 == addresses_.size()) co_return answer.error();
  }
}

Async<Bytes> Client::exchange_sealed(const std::string& address, ByteView request,
                                     Instant deadline) const {
  const Attachments none;
  CO_TRY_LET(sealed, notary_->seal(request, std::nullopt));
  CO_TRY_LET(answer, co_await round_trip(address, sealed, deadline, none));
  CO_TRY_LET(opened, notary_->open(answer));
  CO_TRY_LET(reply, wire::decode<SealedReply>(opened.contents));
  if (!notary_->is_site(opened.sender) ||
      reply.request_fingerprint != fingerprint(text_of(sealed))) {
    co_return fail(EACCES,
                   "the answer came from uid {}, which is not root or slurm_user, or was "
                   "meant for another request",
                   opened.sender);
  }
  co_return copy_of(reply.reply);
}

Async<Bytes> Client::round_trip(const std::string& address, ByteView request, Instant deadline,
                                Attachments attachments) const {
  CO_TRY_LET(socket, co_await connect_to(*poller_, address, deadline));
  CO_TRY(co_await send_frame(*poller_, socket.get(), request, attachments.sent, deadline));
  CO_TRY_LET(frame, co_await receive_frame(*poller_, socket.get(), deadline));
  if (attachments.received != nullptr) *attachments.received = std::move(frame.attachment);
  co_return std::move(frame.payload);
}

}  // namespace cistern
