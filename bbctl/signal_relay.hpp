// Passes the signals that would end `bbctl run` on to its command instead. bbctl must outlive the
// command, since what that wrote has still to be drained.
#pragma once

#include <sys/types.h>

#include <csignal>

namespace cistern::bbctl {

/// Blocks SIGHUP, SIGINT, SIGQUIT, SIGTERM and SIGCHLD while it lives. Make it before the command
/// starts, so that no signal slips through, and while the process has only one thread.
class SignalRelay {
 public:
  SignalRelay();
  SignalRelay(const SignalRelay&) = delete;
  SignalRelay& operator=(const SignalRelay&) = delete;
  ~SignalRelay();

  /// Forwards signals to the child until it ends, and returns its status as a shell would.
  [[nodiscard]] int until_exit_of(pid_t child) const;

 private:
  sigset_t blocked_{};
  sigset_t blocked_before_{};
};

}  // namespace cistern::bbctl
