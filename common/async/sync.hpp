// Synchronisation between the tasks of one event loop: a condition variable, a semaphore and a wait
// group. They suspend tasks rather than block threads, and are not thread-safe.
#pragma once

#include <list>
#include <memory>

#include "common/async/clock.hpp"
#include "common/async/task.hpp"

namespace cistern {

/// A condition variable for tasks. A waiter is resumed later by the event loop, and never inside a
/// notify call. A notification that finds no waiter is lost.
class Signal {
 public:
  explicit Signal(Clock& clock) : clock_(clock) {}

  Task<> wait();
  /// Waits for a notification. Returns false if the deadline came first.
  Task<bool> wait_until(Instant deadline);
  /// Waits until `condition` holds, and tests it after each notification. Returns false if
  /// `timeout` ran out first.
  template <class Condition>
  Task<bool> wait_for(Duration timeout, Condition condition) {
    const Instant deadline = clock_.now() + timeout;
    while (!condition() && clock_.now() < deadline) co_await wait_until(deadline);
    co_return condition();
  }

  void notify_one();
  void notify_all();

 private:
  struct Waiter;
  Clock& clock_;
  std::list<Waiter*> waiters_;
};

Task<> sleep_for(Clock& clock, Duration delay);
/// Suspends the task until the event loop has run the work that is already queued.
Task<> yield(Clock& clock);

/// Limits how many tasks do something at once. With one permit it is a mutex for tasks.
class Semaphore {
 public:
  struct Release {
    void operator()(Semaphore* semaphore) const;
  };
  /// Destroying a permit returns it to its semaphore, which must still exist.
  using Permit = std::unique_ptr<Semaphore, Release>;

  Semaphore(Clock& clock, size_t permits) : freed_(clock), permits_(permits) {}
  /// Waits until a permit is free, and takes it.
  Task<Permit> acquire();

 private:
  Signal freed_;
  size_t permits_;
  size_t held_ = 0;
};

/// A wait group: runs tasks concurrently, and lets another task wait until all have ended. The gate
/// must outlive its tasks.
class Gate {
 public:
  explicit Gate(Clock& clock) : all_ended_(clock) {}

  /// Starts `task`, which runs inside this call until it first waits.
  void spawn(Task<> task);
  [[nodiscard]] size_t running() const { return running_; }
  /// Waits until no spawned task is running.
  Task<> join();

 private:
  Task<> track(Task<> task);

  Signal all_ended_;
  size_t running_ = 0;
};

}  // namespace cistern
