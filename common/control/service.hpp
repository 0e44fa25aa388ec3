// Requests and their handlers, whatever carries them.
//
// A request is a struct with a `kName` and a `Reply` type. It travels as its name and its fields,
// and comes back as a Result<Reply>.
#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <string>

#include "common/async/task.hpp"
#include "common/encoding/wire.hpp"
#include "common/system/posix.hpp"

namespace cistern {

/// Who made a request over a socket, as the kernel or munge vouches.
struct Caller {
  uid_t uid = static_cast<uid_t>(-1);
  pid_t pid = 0;
  /// A descriptor that came with the request.
  Fd passed_fd{};
  /// One that the handler sends back, over a Unix socket.
  Fd reply_fd{};
};

template <class Request>
Bytes encode_request(const Request& request) {
  return wire::encode(bytes_of(Request::kName), request);
}

/// A failure encodes alike whatever the reply's type.
Bytes encode_failure(Error error);

template <class Request>
Async<typename Request::Reply> decode_reply(Async<Bytes> exchange) {
  CO_TRY_LET(bytes, co_await exchange);
  CO_TRY_LET(reply, wire::decode<Result<typename Request::Reply>>(bytes));
  co_return std::move(reply);
}

class Service {
 public:
  /// Serves a request type with a member function that takes it, and perhaps a `Caller&` after it.
  /// The function returns a Result or an Async; the request outlives either.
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

  Task<Bytes> handle(ByteView request, Caller& caller) const;
  /// How many requests there have been whose names start so.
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
