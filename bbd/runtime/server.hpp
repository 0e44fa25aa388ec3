// Serves a Service on a listening socket: one request and one reply to a connection.
#pragma once

#include "common/async/poller.hpp"
#include "common/async/sync.hpp"
#include "common/control/notary.hpp"
#include "common/control/socket.hpp"

namespace cistern {

/// Lives as long as its loop runs.
class Server {
 public:
  /// Callers are known by the notary if there is one, and otherwise by the kernel.
  Server(Clock& clock, Poller& poller, Fd listener, const Service& service,
         const Notary* notary = nullptr);

 private:
  Task<> accept_all();
  Task<> serve(Fd socket, Semaphore::Permit permit);
  Async<Frame> answer(int socket);

  Clock& clock_;
  Poller& poller_;
  Fd listener_;
  const Service& service_;
  const Notary* notary_;
  Semaphore connections_;
};

/// Lets the process open as many descriptors as its hard limit allows.
void raise_descriptor_limit();

}  // namespace cistern
