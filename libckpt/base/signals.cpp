#include "libckpt/base/signals.hpp"

#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <mutex>
#include <thread>

namespace cistern::ckpt {
namespace {

/// How long a rank waits between creating its marker and dying. A launcher kills the other ranks as
/// soon as one has died, and they need time to create their markers too.
constexpr int kLingerMs = 300;

struct Hooked {
  std::atomic<uint32_t> count = 0;
  std::atomic<int> watches = 0;
  int users = 0;
  struct sigaction before{};
};

struct Table {
  std::mutex mutex;
  std::array<Hooked, NSIG> signals{};
  std::array<std::atomic<const SigtermMarker*>, 64> markers{};
  std::atomic<int> handlers_running = 0;
  /// The rank's process. A forked child inherits the handler, but is not a rank.
  std::atomic<pid_t> process = 0;
};

constinit Table table;

Hooked& hooked(int signal) { return table.signals[static_cast<size_t>(signal)]; }

bool create_markers() {
  bool any = false;
  ++table.handlers_running;
  for (const std::atomic<const SigtermMarker*>& slot : table.markers) {
    const SigtermMarker* sigterm_marker = slot;
    if (sigterm_marker != nullptr) sigterm_marker->create();
    any = any || sigterm_marker != nullptr;
  }
  --table.handlers_running;
  return any;
}

void handle(int signal, siginfo_t* info, void* context) {
  const int saved_errno = errno;
  Hooked& hook = hooked(signal);
  const bool is_rank = table.process == ::getpid();
  ++hook.count;
  const bool marked = is_rank && signal == SIGTERM && create_markers();
  if (hook.before.sa_handler == SIG_DFL) {
    if (hook.watches == 0 || !is_rank) {
      if (marked) ::poll(nullptr, 0, kLingerMs);
      ::sigaction(signal, &hook.before, nullptr);
      ::raise(signal);
    }
  } else if (hook.before.sa_handler != SIG_IGN) {
    (hook.before.sa_flags & SA_SIGINFO) != 0 ? hook.before.sa_sigaction(signal, info, context)
                                             : hook.before.sa_handler(signal);
  }
  errno = saved_errno;
}

bool is_ours(int signal) {
  struct sigaction now{};
  ::sigaction(signal, nullptr, &now);
  return now.sa_sigaction == handle;
}

void hook(int signal) {
  const std::scoped_lock lock(table.mutex);
  table.process = ::getpid();
  if (hooked(signal).users++ > 0 || is_ours(signal)) return;
  struct sigaction ours{};
  ours.sa_sigaction = handle;
  ours.sa_flags = SA_SIGINFO | SA_RESTART;
  ::sigaction(signal, &ours, &hooked(signal).before);
}

void unhook(int signal) {
  const std::scoped_lock lock(table.mutex);
  if (--hooked(signal).users == 0 && is_ours(signal))
    ::sigaction(signal, &hooked(signal).before, nullptr);
}

void swap_marker(const SigtermMarker* old, const SigtermMarker* fresh) {
  for (std::atomic<const SigtermMarker*>& slot : table.markers) {
    if (const SigtermMarker* expected = old; slot.compare_exchange_strong(expected, fresh)) return;
  }
}

}  // namespace

SignalWatch::SignalWatch(int signal) : signal_(signal), count_before_(hooked(signal).count) {
  ++hooked(signal).watches;
  hook(signal);
}

SignalWatch::~SignalWatch() {
  unhook(signal_);
  --hooked(signal_).watches;
}

bool SignalWatch::has_fired() const { return hooked(signal_).count != count_before_; }

SigtermMarker::SigtermMarker(std::string path) : path_(std::move(path)) {
  swap_marker(nullptr, this);
  hook(SIGTERM);
}

SigtermMarker::~SigtermMarker() {
  unhook(SIGTERM);
  swap_marker(this, nullptr);
  while (table.handlers_running > 0) std::this_thread::yield();
}

void SigtermMarker::create() const { ::mkdir(path_.c_str(), 0777); }

}  // namespace cistern::ckpt
