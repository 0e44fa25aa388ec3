#include "common/control/client.hpp"

#include "common/base/checksum.hpp"
#include "common/base/text.hpp"
#include "common/control/socket.hpp"

namespace cistern {
namespace {

constexpr Duration kPingTimeout = 2s;

Poller& blocking_poller() {
  static BlockingPoller poller;
  return poller;
}

}  // namespace

Client::Client(Poller& poller, std::string server, std::string address,
               const Authenticator* authenticator)
    : poller_(&poller),
      server_(std::move(server)),
      addresses_{std::move(address)},
      authenticator_(authenticator) {
  invariant(is_local_address(addresses_.front()) || authenticator_ != nullptr,
            "a TCP client has an authenticator");
}

Client::Client(std::string server, std::string address, const Authenticator* authenticator)
    : Client(blocking_poller(), std::move(server), std::move(address), authenticator) {}

Async<Bytes> Client::exchange(Bytes request, Duration timeout, PassedFds passed_fds) const {
  const Result<size_t> active = co_await find_active(timeout);
  Result<Bytes> reply = active ? Result(Bytes()) : active.error();
  if (active) {
    const std::string& address = addresses_.at(*active);
    const Instant deadline = deadline_in(timeout);
    auto trip = is_local_address(address) ? round_trip(address, request, deadline, passed_fds)
                                          : exchange_authenticated(address, request, deadline);
    reply = co_await trip;
    if (reply) co_return reply;
    size_t failed = *active;
    active_->compare_exchange_strong(failed, kUnknown);
  }
  co_return fail(ENOTCONN, "cannot reach {} at {}: {}", server_, join(addresses_, " or "),
                 reply.error().message);
}

/// A standby does not listen. But the first server may hang, or its machine be off, so each address
/// is pinged with a short timeout.
Async<size_t> Client::find_active(Duration timeout) const {
  if (addresses_.size() == 1) co_return size_t{0};
  if (const size_t known = *active_; known != kUnknown) co_return known;
  const Bytes ping = encode_request(Ping{});
  for (size_t index = 0;; ++index) {
    const Instant deadline = deadline_in(std::min(timeout / 2, kPingTimeout));
    const auto answer = co_await exchange_authenticated(addresses_[index], ping, deadline);
    if (answer) co_return * active_ = index;
    if (index + 1 == addresses_.size()) co_return answer.error();
  }
}

Async<Bytes> Client::exchange_authenticated(const std::string& address, ByteView request,
                                            Instant deadline) const {
  const PassedFds none;
  CO_TRY_LET(wrapped, authenticator_->wrap(request, std::nullopt));
  CO_TRY_LET(answer, co_await round_trip(address, wrapped, deadline, none));
  CO_TRY_LET(unwrapped, authenticator_->unwrap(answer));
  CO_TRY_LET(reply, wire::decode<AuthenticatedReply>(unwrapped.contents));
  if (!authenticator_->is_site(unwrapped.sender) ||
      reply.request_fingerprint != fingerprint(text_of(wrapped))) {
    co_return fail(EACCES,
                   "the answer came from uid {}, which is not root or slurm_user, or was "
                   "meant for another request",
                   unwrapped.sender);
  }
  co_return copy_of(reply.reply);
}

Async<Bytes> Client::round_trip(const std::string& address, ByteView request, Instant deadline,
                                PassedFds passed_fds) const {
  CO_TRY_LET(socket, co_await connect_to(*poller_, address, deadline));
  CO_TRY(co_await send_frame(*poller_, socket.get(), request, passed_fds.sent, deadline));
  CO_TRY_LET(frame, co_await receive_frame(*poller_, socket.get(), deadline));
  if (passed_fds.received != nullptr) *passed_fds.received = std::move(frame.passed_fd);
  co_return std::move(frame.payload);
}

}  // namespace cistern
