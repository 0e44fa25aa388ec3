#include "common/async/sync.hpp"

namespace cistern {
namespace {

struct Reschedule : std::suspend_always {
  Clock& clock;
  void await_suspend(std::coroutine_handle<> task) const { clock.post(task); }
};

}  // namespace

struct Signal::Waiter : std::suspend_always {
  Signal& signal;
  Instant deadline;
  std::coroutine_handle<> task{};
  TimerId timer{};
  bool notified = false;

  void await_suspend(std::coroutine_handle<> waiting) {
    task = waiting;
    const auto position = signal.waiters_.insert(signal.waiters_.end(), this);
    if (deadline == Instant::max()) return;
    timer = signal.clock_.after(deadline - signal.clock_.now(), [this, position] {
      signal.waiters_.erase(position);
      task.resume();
    });
  }
};

Task<> Signal::wait() { co_await wait_until(Instant::max()); }

Task<bool> Signal::wait_until(Instant deadline) {
  // NOLINTNEXTLINE(misc-const-correctness): co_await changes it.
  Waiter waiter{{}, *this, deadline};
  co_await waiter;
  co_return waiter.notified;
}

void Signal::notify_one() {
  if (waiters_.empty()) return;
  Waiter& waiter = *waiters_.front();
  waiters_.pop_front();
  waiter.notified = true;
  clock_.cancel(waiter.timer);
  clock_.post(waiter.task);
}

void Signal::notify_all() {
  while (!waiters_.empty()) notify_one();
}

Task<> sleep_for(Clock& clock, Duration delay) {
  Signal never(clock);
  co_await never.wait_until(clock.now() + delay);
}

Task<> yield(Clock& clock) { co_await Reschedule{{}, clock}; }

void Semaphore::Release::operator()(Semaphore* semaphore) const {
  --semaphore->held_;
  semaphore->freed_.notify_one();
}

Task<Semaphore::Permit> Semaphore::acquire() {
  while (held_ >= permits_) co_await freed_.wait();
  ++held_;
  co_return Permit(this);
}

void Gate::spawn(Task<> task) { detach(track(std::move(task))); }

Task<> Gate::track(Task<> task) {
  ++running_;
  {
    // NOLINTNEXTLINE(misc-const-correctness): co_await changes it.
    Task<> owned = std::move(task);  // Its arguments are destroyed before join() returns.
    co_await owned;
  }
  if (--running_ == 0) all_ended_.notify_all();
}

Task<> Gate::join() {
  while (running_ > 0) co_await all_ended_.wait();
}

}  // namespace cistern
