#include "bbctl/signal_relay.hpp"

#include <sys/wait.h>

#include "common/system/process.hpp"

namespace cistern::bbctl {
namespace {

bool has_ended(pid_t child) {
  siginfo_t info{};
  return ::waitid(P_PID, static_cast<id_t>(child), &info, WEXITED | WNOHANG | WNOWAIT) != 0 ||
         info.si_pid == child;
}

}  // namespace

SignalRelay::SignalRelay() {
  std::signal(SIGCHLD, SIG_DFL);  // If our parent ignores it, we would never hear of the end.
  ::sigemptyset(&blocked_);
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGCHLD})
    ::sigaddset(&blocked_, signal);
  ::pthread_sigmask(SIG_BLOCK, &blocked_, &blocked_before_);
}

SignalRelay::~SignalRelay() { ::pthread_sigmask(SIG_SETMASK, &blocked_before_, nullptr); }

int SignalRelay::until_exit_of(pid_t child) const {
  for (;;) {
    siginfo_t info{};
    const int signal = ::sigwaitinfo(&blocked_, &info);
    if (signal == SIGCHLD) {
      if (has_ended(child)) return wait_for_exit(child);
    } else if (signal > 0 && (info.si_code != SI_KERNEL || signal == SIGHUP)) {
      ::kill(child, signal);  // The terminal sends its other signals to the child itself.
    }
  }
}

}  // namespace cistern::bbctl
