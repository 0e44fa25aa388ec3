// Serves a Service on a listening socket: one request and one reply to a connection.
//
// Nobody can crowd others out. Of the connections that have yet to say who they are the oldest give
// way, and each user may have only so many requests open.
#pragma once

#include <map>

#include "common/async/poller.hpp"
#include "common/async/sync.hpp"
#include "common/control/authenticator.hpp"
#include "common/control/socket.hpp"
#include "common/runtime/log.hpp"

namespace cistern {

/// Lives as long as its loop runs.
class Server {
 public:
  /// Callers are known by the notary if there is one, and otherwise by the kernel.
  Server(Clock& clock, Poller& poller, Fd listener, const Service& service,
         const Authenticator* authenticator = nullptr, std::function<bool()> may_answer = {});

 private:
  Task<> accept_all();
  Task<> serve(Fd socket, Semaphore::Permit permit);
  Async<Frame> receive(int socket);
  Async<> answer(int socket, Frame request);
  Async<> reply(int socket, const Frame& request, ByteView body, Caller& caller);

  Clock& clock_;
  Poller& poller_;
  Fd listener_;
  const Service& service_;
  const Authenticator* authenticator_;
  /// Asked before each reply, if there is one.
  std::function<bool()> may_answer_;
  Semaphore connections_;
  /// The sockets whose requests are still coming, oldest first.
  std::map<uint64_t, int> strangers_;
  uint64_t accepted_ = 0;
  std::map<uid_t, size_t> open_requests_;
  log::Recurring refused_;
};

/// Lets the process open as many descriptors as its hard limit allows.
void raise_descriptor_limit();

}  // namespace cistern
