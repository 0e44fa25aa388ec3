// The server side of requests: a table that dispatches each to its handler. It does not depend on
// the transport, and serves both sockets and the fabric.
//
// A request is a struct with a `kName` and a `Reply` type. It is sent as its name and its fields,
// and the answer is a Result<Reply>.
#pragma once

#include <sys/types.h>

#include <any>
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
    const Typed<Request> typed = [owner, handler](const Request& request, Caller& caller) {
      return invoke(owner, handler, request, caller);
    };
    const bool added =
        handlers_.emplace(Request::kName, Handler{typed, decode_and_run<Request>}).second;
    invariant(added, "a request has one handler");
  }

  /// Runs the handler of an encoded request, and returns the encoded reply. That is ENOSYS if no
  /// handler has the request's name.
  Task<Bytes> handle(ByteView request, Caller& caller) const;
  /// Runs the handler of a request from within this process, without encoding either.
  template <class Request>
  Async<typename Request::Reply> call(const Request& request) const {
    CO_TRY_LET(handler, find(Request::kName));
    Caller anonymous;
    co_return co_await std::any_cast<const Typed<Request>&>(handler->typed)(request, anonymous);
  }
  /// Returns how many requests have been received whose names start with `prefix`.
  [[nodiscard]] uint64_t handled(std::string_view prefix) const;

 private:
  template <class Request>
  using Typed = std::function<Async<typename Request::Reply>(const Request&, Caller&)>;

  struct Handler {
    /// Holds a Typed of the request's type.
    std::any typed;
    Task<Bytes> (*run_encoded)(const std::any& typed, ByteView body, Caller& caller);
    mutable uint64_t count = 0;
  };

  template <class Owner, class Returned, class Request, class... Who>
  static Async<typename Request::Reply> invoke(Owner* owner,
                                               Returned (Owner::*handler)(const Request&, Who...),
                                               const Request& request,
                                               [[maybe_unused]] Caller& caller) {
    if constexpr (std::is_same_v<Returned, Result<typename Request::Reply>>) {
      return ready((owner->*handler)(request, static_cast<Who>(caller)...));
    } else {
      return (owner->*handler)(request, static_cast<Who>(caller)...);
    }
  }

  template <class T>
  static Task<T> ready(T value) {
    co_return std::move(value);
  }

  template <class Request>
  static Task<Bytes> decode_and_run(const std::any& typed, ByteView body, Caller& caller) {
    const auto request = wire::decode<Request>(body);
    if (!request) co_return encode_failure(request.error());
    auto task = std::any_cast<const Typed<Request>&>(typed)(*request, caller);
    const Result<typename Request::Reply> reply = co_await task;
    co_return wire::encode(reply);
  }

  /// Finds a handler, and counts the request. ENOSYS if there is none.
  [[nodiscard]] Result<const Handler*> find(std::string_view name) const;

  std::map<std::string_view, Handler> handlers_;
};

}  // namespace cistern
