// Serves the requests of a Service on a listening socket. Each connection carries one request and
// one reply.
//
// Two limits keep one client from starving the others. At most 512 connections may be unidentified,
// which means that their requests have not arrived yet; one more closes the oldest. And a user may
// have at most 1024 requests in progress, unless it is root, the site's Slurm account or the
// server's own user.
#pragma once

#include <map>

#include "common/async/poller.hpp"
#include "common/async/sync.hpp"
#include "common/control/authenticator.hpp"
#include "common/control/socket.hpp"
#include "common/runtime/log.hpp"

namespace cistern {

/// A server starts to accept when it is constructed, and cannot be stopped. So it must live as long
/// as its event loop runs.
class Server {
 public:
  /// With an `authenticator`, that identifies the callers and wraps the replies. Without one, the
  /// socket must be a Unix socket, and the kernel identifies them. `may_answer`, if given, is
  /// called before each reply. If it returns false, the connection is closed without the reply.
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
  std::function<bool()> may_answer_;
  Semaphore connections_;
  /// The sockets whose requests have not arrived yet, by order of acceptance.
  std::map<uint64_t, int> unidentified_;
  uint64_t accepted_ = 0;
  /// How many requests of each user are in progress.
  std::map<uid_t, size_t> open_requests_;
  log::Recurring refused_;
};

/// Lets the process open as many descriptors as its hard limit allows.
void raise_descriptor_limit();

}  // namespace cistern
