#include "common/control/client.hpp"

#include "common/checksum.hpp"
#include "common/control/socket.hpp"

namespace cistern {
namespace {

Poller& blocking_poller() {
  static BlockingPoller poller;
  return poller;
}

}  // namespace

Client::Client(Poller& poller, std::string server, std::string address, const Notary* notary)
    : poller_(&poller), server_(std::move(server)), address_(std::move(address)), notary_(notary) {
  invariant(is_local_address(address_) || notary_ != nullptr, "a TCP client has a notary");
}

Client::Client(std::string server, std::string address, const Notary* notary)
    : Client(blocking_poller(), std::move(server), std::move(address), notary) {}

Async<Bytes> Client::exchange(Bytes request, Duration patience, Attachments attachments) const {
  const Instant deadline = deadline_in(patience);
  auto trip = is_local_address(address_) ? round_trip(request, deadline, attachments)
                                         : exchange_sealed(request, deadline);
  Result<Bytes> reply = co_await trip;
  if (reply) co_return reply;
  co_return fail(ENOTCONN, "cannot reach {} at {}: {}", server_, address_, reply.error().message);
}

Async<Bytes> Client::exchange_sealed(ByteView request, Instant deadline) const {
  const Attachments none;
  CO_TRY_LET(sealed, notary_->seal(request, std::nullopt));
  CO_TRY_LET(answer, co_await round_trip(sealed, deadline, none));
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

Async<Bytes> Client::round_trip(ByteView request, Instant deadline, Attachments attachments) const {
  CO_TRY_LET(socket, co_await connect_to(*poller_, address_, deadline));
  CO_TRY(co_await send_frame(*poller_, socket.get(), request, attachments.sent, deadline));
  CO_TRY_LET(frame, co_await receive_frame(*poller_, socket.get(), deadline));
  if (attachments.received != nullptr) *attachments.received = std::move(frame.attachment);
  co_return std::move(frame.payload);
}

}  // namespace cistern
