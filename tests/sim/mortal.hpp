// The clock and the disk of a simulated process, which can be killed at any I/O step.
//
// An *I/O step* is one change to a disk or to backing storage, such as a write, a sync or a rename.
// A killed process's tasks are not unwound, since those of a real process are not. They are just
// never resumed.
#pragma once

#include "bbd/worker/store/disk.hpp"
#include "tests/fakes/fake_clock.hpp"

namespace cistern::sim {

/// One process's view of the shared FakeClock, and its pool for blocking calls. It drops the
/// process's timers and posted actions once the process is dead. Each Process owns one.
class MortalClock final : public Clock, public ThreadPool {
 public:
  explicit MortalClock(fakes::FakeClock& clock) : clock_(clock) {}

  /// Clear this to kill the process.
  bool alive = true;
  /// Called before each I/O step. It may kill the process, and the step then does not happen.
  std::function<void()> before_step = [] {};

  /// Call this before each I/O step, and skip the step if it fails. EIO if the process is dead.
  Status step() const {
    if (alive) before_step();
    return alive ? Status(kDone) : fail(EIO, "the process is dead");
  }

  [[nodiscard]] Instant now() const override { return clock_.now(); }
  [[nodiscard]] int64_t wall_ns() const override { return clock_.wall_ns(); }
  void post(std::function<void()> action) override { clock_.post(while_alive(std::move(action))); }
  TimerId after(Duration delay, std::function<void()> action) override {
    return clock_.after(delay, while_alive(std::move(action)));
  }
  void cancel(TimerId timer) override { clock_.cancel(timer); }

  /// Returns a delay. A blocking call has one before it runs, and another after.
  std::function<Duration()> latency = [] { return 1us; };

 private:
  bool submit(const std::function<void()>& work, std::coroutine_handle<> caller) override {
    after(latency(), [this, &work, caller] {
      work();
      after(latency(), caller);
    });
    return true;
  }
  std::function<void()> while_alive(std::function<void()> action) {
    return [this, action = std::move(action)] {
      if (alive) action();
    };
  }

  fakes::FakeClock& clock_;
};

/// Returns a view of `disk` in which each change is an I/O step of the process that has `clock`.
/// Both arguments must outlive the view.
std::unique_ptr<store::Disk> make_mortal_disk(MortalClock& clock, store::Disk& disk);

}  // namespace cistern::sim
