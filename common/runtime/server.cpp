#include "common/runtime/server.hpp"

#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/base/checksum.hpp"
#include "common/control/client.hpp"

namespace cistern {
namespace {

constexpr size_t kMaxConnections = 65'536;
constexpr size_t kMaxUnidentified = 512;
constexpr size_t kMaxRequestsOfUser = 1024;
/// How long a client may take to send its request, or to read its reply.
constexpr Duration kClientTimeout = 30s;

}  // namespace

Server::Server(Clock& clock, Poller& poller, Fd listener, const Service& service,
               const Authenticator* authenticator, std::function<bool()> may_answer)
    : clock_(clock),
      poller_(poller),
      listener_(std::move(listener)),
      service_(service),
      authenticator_(authenticator),
      may_answer_(std::move(may_answer)),
      connections_(clock, kMaxConnections) {
  detach(accept_all());
}

Task<> Server::accept_all() {
  for (;;) {
    Semaphore::Permit permit = co_await connections_.acquire();
    co_await poller_.wait(listener_.get(), Ready::kToRead, Instant::max());
    Fd socket(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (socket) {
      detach(serve(std::move(socket), std::move(permit)));
    } else if (errno != EAGAIN) {
      refused_.warn(fail_errno("cannot accept a connection").message);
      co_await sleep_for(clock_, 100ms);
    }
  }
}

Task<> Server::serve(Fd socket, [[maybe_unused]] Semaphore::Permit permit) {
  auto request = co_await receive(socket.get());
  Status served = status_of(request);
  if (served) served = co_await answer(socket.get(), std::move(*request));
  if (served || served.code() == ECONNRESET) co_return;
  refused_.warn("refused a request: " + served.error().message);
  // Even an empty frame tells the client which protocol is spoken here.
  const ByteView nothing;
  std::ignore = co_await send_frame(poller_, socket.get(), nothing, -1, deadline_in(0s));
}

Async<Frame> Server::receive(int socket) {
  if (unidentified_.size() == kMaxUnidentified)
    ::shutdown(unidentified_.extract(unidentified_.begin()).mapped(), SHUT_RDWR);
  const uint64_t number = ++accepted_;
  unidentified_[number] = socket;
  auto frame = co_await receive_frame(poller_, socket, deadline_in(kClientTimeout));
  if (unidentified_.erase(number) == 0) co_return fail(ECONNRESET);
  co_return std::move(frame);
}

Async<> Server::answer(int socket, Frame request) {
  Authenticator::Unwrapped opened;
  if (authenticator_ != nullptr) {
    CO_TRY_LET(unwrapped, authenticator_->unwrap(request.payload));
    opened = std::move(unwrapped);
  }
  CO_TRY_LET(caller,
             authenticator_ == nullptr ? peer_of(socket) : Result(Caller{.uid = opened.sender}));
  const uid_t user = caller.uid;
  const bool trusted = user == 0 || user == ::geteuid() ||
                       (authenticator_ != nullptr && authenticator_->is_site(user));
  if (!trusted && open_requests_[user] == kMaxRequestsOfUser)
    co_return fail(EAGAIN, "uid {} has too many open", user);
  caller.passed_fd = std::move(request.passed_fd);
  const ByteView body = authenticator_ == nullptr ? request.payload : opened.contents;
  ++open_requests_[user];
  const Status replied = co_await reply(socket, request, body, caller);
  --open_requests_[user];
  co_return replied;
}

Async<> Server::reply(int socket, const Frame& request, ByteView body, Caller& caller) {
  Bytes reply = co_await service_.handle(body, caller);
  if (may_answer_ && !may_answer_()) co_return fail(ECONNRESET);
  if (authenticator_ != nullptr) {
    const AuthenticatedReply contents{fingerprint(text_of(request.payload)), reply};
    CO_TRY_LET(wrapped, authenticator_->wrap(wire::encode(contents), caller.uid));
    reply = std::move(wrapped);
  }
  // A client that has gone needs no reply.
  std::ignore = co_await send_frame(poller_, socket, reply, caller.reply_fd.get(),
                                    deadline_in(kClientTimeout));
  co_return kDone;
}

void raise_descriptor_limit() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace cistern
