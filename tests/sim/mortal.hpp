// The clock and disk of a process that can die at any step.
//
// Its tasks are not unwound, as those of a real process are not: they are just never resumed.
#pragma once

#include "bbd/worker/store/disk.hpp"
#include "tests/fakes/fake_clock.hpp"

namespace cistern::sim {

class Life final : public Clock, public Pool {
 public:
  explicit Life(fakes::FakeClock& clock) : clock_(clock) {}

  bool alive = true;
  /// Comes before each change to a disk or to backing storage, and may end the life.
  std::function<void()> before_step = [] {};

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

  /// How long a blocking call takes to start, and then to be heard of.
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

std::unique_ptr<store::Disk> make_mortal_disk(Life& life, store::Disk& disk);

}  // namespace cistern::sim
