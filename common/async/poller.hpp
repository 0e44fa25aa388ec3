// The seam through which a task waits for a descriptor.
#pragma once

#include "common/async/clock.hpp"
#include "common/async/task.hpp"

namespace cistern {

enum class Ready : uint8_t { kToRead, kToWrite };

class Poller {
 public:
  virtual ~Poller() = default;

  /// False if the deadline came first. A descriptor has at most one waiter.
  virtual Task<bool> wait(int fd, Ready what, Instant deadline) = 0;
};

/// Waits by blocking the calling thread, for programs that have no loop.
class BlockingPoller final : public Poller {
 public:
  Task<bool> wait(int fd, Ready what, Instant deadline) override;
};

inline Instant deadline_in(Duration timeout) { return std::chrono::steady_clock::now() + timeout; }

}  // namespace cistern
