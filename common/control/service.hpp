// The server side of requests: a table that dispatches each to its handler. It does not depend on
// the transport, and serves both sockets and the fabric.
//
// A request is a struct with a `kName` and a `Reply` type. It is sent as its name and its fields,
// and the answer is a Result<Reply>.
#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <string>

#include "common/async/task.hpp"
#include "common/encoding/wire.hpp"
#include "common/system/posix.hpp"

namespace cistern {

/// Who sent a request over a socket, as the kernel or the authenticator vouches.
struct Caller {
  uid_t uid = static_cast<uid_t>(-1);
  pid_t pid = 0;
  /// A descriptor that came with the request.
  Fd passed_fd{};
  /// The handler sets this to send a descriptor back. That needs a Unix socket.
  Fd reply_fd{};
};

template <class Request>
Bytes encode_request(const Request& request) {
  return wire::encode(bytes_of(Request::kName), request);
}

/// Encodes an error as a reply. The encoding is the same for every Reply type.
Bytes encode_failure(Error error);

/// Awaits an encoded reply to a `Request`, and returns the value or the error that it holds.
template <class Request>
Async<typename Request::Reply> decode_reply(Async<Bytes> exchange) {
  CO_TRY_LET(bytes, co_await exchange);
  CO_TRY_LET(reply, wire::decode<Result<typename Request::Reply>>(bytes));
  co_return std::move(reply);
}

/// The handlers of one server, by request name.
class Service {
 public:
  /// Registers a member function as the handler of the request type that it takes. It may take a
  /// `Caller&` too, and returns a Result or an Async. The request stays valid until the handler has
  /// finished. `owner` must live for as long as requests are handled.
  template <class Owner, class Returned, class Request, class... Who>
  void add(Owner* owner, Returned (Owner::*handler)(const Request&, Who...)) {
    const bool added =
        handlers_
            .emplace(Request::kName, Handler{[owner, handler](ByteView body, Caller& caller) {
                       return invoke(owner, handler, body, caller);
                     }})
            .second;
    invariant(added, "a request has one handler");
  }

  /// Runs the handler of an encoded request, and returns the encoded reply. That is ENOSYS if no
  /// handler has the request's name.
  Task<Bytes> handle(ByteView request, Caller& caller) const;
  /// Returns how many requests have been received whose names start with `prefix`.
  [[nodiscard]] uint64_t handled(std::string_view prefix) const;

 private:
  template <class Owner, class Returned, class Request, class... Who>
  static Task<Bytes> invoke(Owner* owner, Returned (Owner::*handler)(const Request&, Who...),
                            ByteView body, [[maybe_unused]] Caller& caller) {
    using Reply = Result<typename Request::Reply>;
    const auto request = wire::decode<Request>(body);
    if (!request) co_return encode_failure(request.error());
    if constexpr (std::is_same_v<Returned, Reply>) {
      co_return wire::encode((owner->*handler)(*request, static_cast<Who>(caller)...));
    } else {
      auto task = (owner->*handler)(*request, static_cast<Who>(caller)...);
      const Reply reply = co_await task;
      co_return wire::encode(reply);
    }
  }

  struct Handler {
    std::function<Task<Bytes>(ByteView, Caller&)> run;
    mutable uint64_t count = 0;
  };

  std::map<std::string_view, Handler> handlers_;
};

}  // namespace cistern
