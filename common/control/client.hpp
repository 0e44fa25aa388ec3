// Calls a bbd, the coordinator or a worker over its socket.
#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "common/async/poller.hpp"
#include "common/control/authenticator.hpp"
#include "common/control/service.hpp"

namespace cistern {

/// A server holds a request that waits for news this long at most, then answers "not yet".
inline constexpr Duration kLongPoll = 20s;
/// So a server that says nothing for this long is stuck.
inline constexpr Duration kCallTimeout = 60s;

/// How long a server that is down or stuck may hold up somebody who can do without it.
inline constexpr Duration kPromptTimeout = 500ms;

/// Every daemon answers it at once.
struct Ping {
  static constexpr std::string_view kName = "ping";
  using Reply = Done;
};

/// The descriptors that go with a call over a Unix socket.
struct PassedFds {
  int sent = -1;
  Fd* received = nullptr;
};

/// Each call makes its own connection, so calls may overlap and the server may restart between two.
class Client {
 public:
  /// `server` names it in errors. A TCP address needs a notary, which must outlive the client.
  Client(Poller& poller, std::string server, std::string address,
         const Authenticator* authenticator = nullptr);
  /// A client for a program with no loop: use ask().
  Client(std::string server, std::string address, const Authenticator* authenticator = nullptr);

  /// Gives it a second address. Calls then go to whichever of the two answers.
  void add_standby(std::string address) {
    if (!address.empty()) addresses_.push_back(std::move(address));
  }

  template <class Request>
  [[nodiscard]] auto call(const Request& request, Duration timeout = kCallTimeout,
                          PassedFds passed_fds = {}) const {
    return decode_reply<Request>(exchange(encode_request(request), timeout, passed_fds));
  }

  /// Calls, and blocks for the reply.
  template <class Request>
  [[nodiscard]] auto ask(const Request& request, Duration timeout = kCallTimeout,
                         PassedFds passed_fds = {}) const {
    return run_blocking(call(request, timeout, passed_fds));
  }

  /// Repeats a long poll until its answer is true.
  template <class Request>
  Status ask_until_true(const Request& request) const {
    for (;;) {
      TRY_LET(done, ask(request));
      if (done) return kDone;
    }
  }

 private:
  Async<Bytes> exchange(Bytes request, Duration timeout, PassedFds passed_fds) const;
  static constexpr size_t kUnknown = SIZE_MAX;

  Async<size_t> find_active(Duration timeout) const;
  Async<Bytes> exchange_authenticated(const std::string& address, ByteView request,
                                      Instant deadline) const;
  Async<Bytes> round_trip(const std::string& address, ByteView request, Instant deadline,
                          PassedFds passed_fds) const;

  Poller* poller_;
  std::string server_;
  std::vector<std::string> addresses_;
  /// Which of them has answered, until a call to it fails.
  std::shared_ptr<std::atomic<size_t>> active_ = std::make_shared<std::atomic<size_t>>(kUnknown);
  const Authenticator* authenticator_;
};

/// What a sealed reply holds. It names its request, so that no other reply can stand in for it.
struct AuthenticatedReply {
  uint64_t request_fingerprint = 0;
  ByteView reply;
};

}  // namespace cistern
