#include "bbd/runtime/server.hpp"

#include <sys/resource.h>
#include <sys/socket.h>

#include "bbd/runtime/log.hpp"
#include "common/checksum.hpp"
#include "common/control/client.hpp"

namespace cistern {
namespace {

constexpr size_t kMaxConnections = 16'384;
/// For a client to send its request, or to take its reply.
constexpr Duration kClientPatience = 30s;

}  // namespace

Server::Server(Clock& clock, Poller& poller, Fd listener, const Service& service,
               const Notary* notary)
    : clock_(clock),
      poller_(poller),
      listener_(std::move(listener)),
      service_(service),
      notary_(notary),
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
      log::warn("{}", fail_errno("cannot accept a connection").message);
      co_await sleep_for(clock_, 100ms);
    }
  }
}

Task<> Server::serve(Fd socket, [[maybe_unused]] Semaphore::Permit permit) {
  Result<Frame> reply = co_await answer(socket.get());
  if (!reply) {
    if (reply.code() != ECONNRESET) log::warn("refused a request: {}", reply.error().message);
    reply = Frame{};  // Even an empty frame tells the client which protocol is spoken here.
  }
  // A client that has gone needs no reply.
  std::ignore = co_await send_frame(poller_, socket.get(), reply->payload, reply->attachment.get(),
                                    deadline_in(kClientPatience));
}

Async<Frame> Server::answer(int socket) {
  CO_TRY_LET(frame, co_await receive_frame(poller_, socket, deadline_in(kClientPatience)));
  if (notary_ == nullptr) {
    CO_TRY_LET(caller, peer_of(socket));
    caller.attachment = std::move(frame.attachment);
    Bytes reply = co_await service_.handle(frame.payload, caller);
    co_return Frame{std::move(reply), std::move(caller.reply_attachment)};
  }
  CO_TRY_LET(opened, notary_->open(frame.payload));
  Caller caller{.uid = opened.sender};
  const Bytes reply = co_await service_.handle(opened.contents, caller);
  const SealedReply contents{fingerprint(text_of(frame.payload)), reply};
  CO_TRY_LET(sealed, notary_->seal(wire::encode(contents), caller.uid));
  co_return Frame{std::move(sealed), {}};
}

void raise_descriptor_limit() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace cistern
