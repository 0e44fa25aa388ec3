// Ways for the tasks of one loop to wait for each other.
#pragma once

#include <list>
#include <memory>

#include "common/async/clock.hpp"
#include "common/async/task.hpp"

namespace cistern {

/// A condition variable for tasks. Waiters resume from the loop, never inside notify.
class Signal {
 public:
  explicit Signal(Clock& clock) : clock_(clock) {}

  Task<> wait();
  /// False if the deadline came first.
  Task<bool> wait_until(Instant deadline);
  /// Waits until `condition` holds; false if `timeout` ran out first.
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
/// Lets the loop's other work run.
Task<> yield(Clock& clock);

/// Bounds how many tasks do something at once.
class Semaphore {
 public:
  struct Release {
    void operator()(Semaphore* semaphore) const;
  };
  using Permit = std::unique_ptr<Semaphore, Release>;

  Semaphore(Clock& clock, size_t permits) : freed_(clock), permits_(permits) {}
  Task<Permit> acquire();

 private:
  Signal freed_;
  size_t permits_;
  size_t held_ = 0;
};

/// Runs tasks side by side and tells when all have ended. It must outlive them.
class Gate {
 public:
  explicit Gate(Clock& clock) : left_(clock) {}

  void spawn(Task<> task);
  [[nodiscard]] size_t running() const { return running_; }
  Task<> join();

 private:
  Task<> track(Task<> task);

  Signal left_;
  size_t running_ = 0;
};

}  // namespace cistern
