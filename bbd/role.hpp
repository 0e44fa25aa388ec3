// A role is one of the services that bbd can run: a node's or the coordinator's. This class holds
// what they have in common: the listening sockets, and a lock that keeps a second process out of
// the role.
#pragma once

#include <list>

#include "common/control/client.hpp"
#include "common/runtime/loop.hpp"
#include "common/runtime/server.hpp"
#include "common/site/config.hpp"

namespace cistern {

/// A daemon makes one for each service that it runs. Every role answers Ping.
class Role {
 public:
  Role() { service_.add(this, &Role::ping); }
  Role(const Role&) = delete;
  Role& operator=(const Role&) = delete;
  ~Role() = default;

  /// Takes the lock file NAME.lock in the state directory, until the Role is destroyed. EBUSY if
  /// another process holds it.
  Status lock(const Config& config, std::string_view name);

  /// Listens on `address`, has `implementation` add its handlers through its start(), and serves
  /// them. `authenticator` is null for a Unix socket, where the kernel vouches for the caller.
  template <class Implementation>
  Status serve(Loop& loop, Implementation& implementation, const std::string& address,
               const Authenticator* authenticator) {
    TRY_LET(listener, listen_on(address));
    TRY(implementation.start(service_));
    serve_on(loop, std::move(listener), authenticator);
    log::info("version {}, listening on {}", CISTERN_VERSION, address);
    return kDone;
  }

  /// Serves the same handlers on one more listening socket.
  void serve_on(Loop& loop, Fd listener, const Authenticator* authenticator) {
    servers_.emplace_back(loop, loop, std::move(listener), service_, authenticator, may_answer_);
  }
  /// Lets no reply leave while `condition` is false. Call it before serve().
  void answer_only_if(std::function<bool()> condition) { may_answer_ = std::move(condition); }

 private:
  // NOLINTNEXTLINE(readability-convert-member-functions-to-static): Service takes members.
  Status ping(const Ping& /*request*/) { return kDone; }

  std::function<bool()> may_answer_;
  Fd lock_;
  Service service_;
  std::list<Server> servers_;
};

/// Returns the path of the Unix socket on which a node's service listens.
std::string node_socket(const Config& config);

}  // namespace cistern
