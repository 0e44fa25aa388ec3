// The interface through which a task waits until a file descriptor can be read or written.
//
// The event loop (common/runtime/loop.hpp) implements it without blocking.
#pragma once

#include "common/async/clock.hpp"
#include "common/async/task.hpp"

namespace cistern {

enum class Ready : uint8_t { kToRead, kToWrite };

class Poller {
 public:
  virtual ~Poller() = default;

  /// Waits until `fd` is ready. Returns false if the deadline came first. Only one task at a time
  /// may wait for a descriptor.
  virtual Task<bool> wait(int fd, Ready what, Instant deadline) = 0;
};

/// Waits by blocking the calling thread, for programs that have no event loop.
class BlockingPoller final : public Poller {
 public:
  Task<bool> wait(int fd, Ready what, Instant deadline) override;
};

inline Instant deadline_in(Duration timeout) { return std::chrono::steady_clock::now() + timeout; }

}  // namespace cistern
