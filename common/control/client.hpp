// The client side of the control protocols. It sends a request to a bbd, the coordinator or a
// worker, over a Unix socket or TCP, and decodes the reply. service.hpp is the server side.
#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "common/async/poller.hpp"
#include "common/control/authenticator.hpp"
#include "common/control/service.hpp"

namespace cistern {

/// In a long poll, the server holds the request until it has news. After this long it answers "not
/// yet", and the client asks again.
inline constexpr Duration kLongPoll = 20s;
/// The default timeout of a call. It is well above kLongPoll, so a server that reaches it is stuck.
inline constexpr Duration kCallTimeout = 60s;

/// The timeout for a caller that can do without a server that is down or stuck.
inline constexpr Duration kPromptTimeout = 500ms;

/// Checks that a daemon is alive. Every daemon answers it at once.
struct Ping {
  static constexpr std::string_view kName = "ping";
  using Reply = Done;
};

/// The descriptors that go with a call over a Unix socket.
struct PassedFds {
  /// A descriptor to send with the request, or -1.
  int sent = -1;
  /// Where to put a descriptor that comes with the reply, or null.
  Fd* received = nullptr;
};

/// Calls one server. Each call makes its own connection, so calls may overlap and the server may
/// restart between two. A call fails with ENOTCONN if the server cannot be reached, does not answer
/// in time or cannot be authenticated. Otherwise it returns what the server's handler did.
class Client {
 public:
  /// Makes a client for a program with an event loop. `server` names the server in error messages.
  /// A TCP address needs an `authenticator`, which must outlive the client.
  Client(Poller& poller, std::string server, std::string address,
         const Authenticator* authenticator = nullptr);
  /// Makes a client for a program with no event loop, which must use ask().
  Client(std::string server, std::string address, const Authenticator* authenticator = nullptr);

  /// Adds a standby's address, unless it is empty. Calls then go to whichever of the two answers.
  void add_standby(std::string address) {
    if (!address.empty()) addresses_.push_back(std::move(address));
  }

  /// Sends a request. Await the result for the reply.
  template <class Request>
  [[nodiscard]] auto call(const Request& request, Duration timeout = kCallTimeout,
                          PassedFds passed_fds = {}) const {
    return decode_reply<Request>(exchange(encode_request(request), timeout, passed_fds));
  }

  /// Sends a request, and blocks for the reply.
  template <class Request>
  [[nodiscard]] auto ask(const Request& request, Duration timeout = kCallTimeout,
                         PassedFds passed_fds = {}) const {
    return run_blocking(call(request, timeout, passed_fds));
  }

  /// Repeats a long poll until its reply is true or it fails. Blocks.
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
  /// The index of the address that last answered, or kUnknown once a call to it has failed.
  std::shared_ptr<std::atomic<size_t>> active_ = std::make_shared<std::atomic<size_t>>(kUnknown);
  const Authenticator* authenticator_;
};

/// The contents of a wrapped reply over TCP. It has a hash of the wrapped request, so that the
/// reply to one request cannot be passed off as the reply to another.
struct AuthenticatedReply {
  uint64_t request_fingerprint = 0;
  ByteView reply;
};

}  // namespace cistern
