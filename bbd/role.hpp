// A service on its sockets, and the lock that makes this process the only one to play its role.
#pragma once

#include <list>

#include "common/control/client.hpp"
#include "common/runtime/loop.hpp"
#include "common/runtime/server.hpp"
#include "common/site/config.hpp"

namespace cistern {

class Role {
 public:
  Role() { service_.add(this, &Role::ping); }
  Role(const Role&) = delete;
  Role& operator=(const Role&) = delete;
  ~Role() = default;

  Status lock(const Config& config, std::string_view name);

  template <class Player>
  Status serve(Loop& loop, Player& player, const std::string& address,
               const Authenticator* authenticator) {
    TRY_LET(listener, listen_on(address));
    TRY(player.start(service_));
    serve_on(loop, std::move(listener), authenticator);
    log::info("version {}, listening on {}", CISTERN_VERSION, address);
    return kDone;
  }

  void serve_on(Loop& loop, Fd listener, const Authenticator* authenticator) {
    servers_.emplace_back(loop, loop, std::move(listener), service_, authenticator, may_answer_);
  }
  /// Comes before it serves. No reply leaves while that is false.
  void answer_only_if(std::function<bool()> condition) { may_answer_ = std::move(condition); }

 private:
  // NOLINTNEXTLINE(readability-convert-member-functions-to-static): Service takes members.
  Status ping(const Ping& /*request*/) { return kDone; }

  std::function<bool()> may_answer_;
  Fd lock_;
  Service service_;
  std::list<Server> servers_;
};

std::string node_socket(const Config& config);

}  // namespace cistern
