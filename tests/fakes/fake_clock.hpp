// The event loop of the unit tests and the simulator. Its time is simulated: whenever nothing is
// ready to run it jumps to the next timer, so no test waits for real time.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <stdexcept>

#include "common/async/clock.hpp"
#include "common/async/thread_pool.hpp"

namespace cistern::fakes {

/// Nothing runs except inside finish() and pass(). Call those from the test, never from a task.
///
/// The clock is also the pool for blocking calls. Such a call runs later on the same thread, so
/// other tasks interleave with it as they would with a real pool.
class FakeClock final : public Clock, public ThreadPool {
 public:
  [[nodiscard]] Instant now() const override { return now_; }
  [[nodiscard]] int64_t wall_ns() const override { return now_.time_since_epoch().count(); }
  void post(std::function<void()> action) override { ready_.push_back(std::move(action)); }

  TimerId after(Duration delay, std::function<void()> action) override {
    const TimerId id{++timers_issued_};
    timers_.emplace(std::pair(now_ + delay, id), std::move(action));
    due_[id] = now_ + delay;
    return id;
  }

  void cancel(TimerId timer) override {
    if (const auto due = due_.extract(timer)) timers_.erase({due.mapped(), timer});
  }

  /// Runs the loop until the task has finished, and returns its result. Throws std::logic_error if
  /// the task still waits when no action or timer is left.
  template <class T>
  T finish(Task<T> task) {
    std::optional<T> value;
    detach(keep(std::move(task), value));
    while (!value) step();
    return std::move(*value);
  }

  void finish(Task<> task) { finish(ending_in_done(std::move(task))); }

  /// Runs the loop until that much simulated time has passed.
  void pass(Duration time) {
    bool over = false;
    after(time, [&] { over = true; });
    while (!over) step();
  }

 private:
  template <class T>
  static Task<> keep(Task<T> task, std::optional<T>& value) {
    value.emplace(co_await task);
  }

  static Task<Done> ending_in_done(Task<> task) {
    co_await task;
    co_return kDone;
  }

  bool submit(const std::function<void()>& work, std::coroutine_handle<> caller) override {
    post(work);
    post(caller);
    return true;
  }

  /// Runs one ready action. If there is none, advances the time to the next timer and runs that.
  void step() {
    if (ready_.empty()) {
      if (timers_.empty()) throw std::logic_error("a task waits for something that cannot happen");
      auto timer = timers_.extract(timers_.begin());
      due_.erase(timer.key().second);
      now_ = std::max(now_, timer.key().first);
      ready_.push_back(std::move(timer.mapped()));
    }
    const std::function<void()> action = std::move(ready_.front());
    ready_.pop_front();
    action();
  }

  Instant now_{1h};
  std::deque<std::function<void()>> ready_;
  uint64_t timers_issued_ = 0;
  std::map<std::pair<Instant, TimerId>, std::function<void()>> timers_;
  std::map<TimerId, Instant> due_;
};

}  // namespace cistern::fakes
