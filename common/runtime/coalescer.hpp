// Runs an operation once for all the callers that want it at about the same time.
//
// It is for work whose cost grows with the number of nodes, such as adding up the space of all
// stores. If every node's request ran it, the total cost would be quadratic. There is also a
// pause of 250 µs for each node between runs, so the share of time that it takes does not grow
// with the nodes.
#pragma once

#include "common/async/sync.hpp"

namespace cistern {

/// A coalescer must outlive all calls of run().
template <class T = Done>
class Coalescer {
 public:
  Coalescer(Clock& clock, size_t nodes, std::function<Async<T>()> operation)
      : clock_(clock),
        pause_(kPausePerNode * nodes),
        operation_(std::move(operation)),
        lock_(clock, 1) {}

  /// Runs the operation once for all concurrent callers. Returns the result of a run that started
  /// after this call.
  Async<T> run() {
    const bool first = !next_;
    if (first) next_ = std::make_shared<Batch>(Batch{Signal(clock_)});
    const std::shared_ptr<Batch> batch = next_;
    if (first) co_await run_batch(*batch);
    while (!batch->outcome) co_await batch->ended.wait();
    co_return *batch->outcome;
  }

 private:
  static constexpr Duration kPausePerNode = 250us;

  /// The callers that share one run of the job.
  struct Batch {
    Signal ended;
    std::optional<Result<T>> outcome{};
  };

  Task<> run_batch(Batch& batch) {
    const Semaphore::Permit lock = co_await lock_.acquire();
    if (next_start_ > clock_.now()) co_await sleep_for(clock_, next_start_ - clock_.now());
    next_.reset();
    batch.outcome = co_await operation_();
    next_start_ = clock_.now() + pause_;
    batch.ended.notify_all();
  }

  Clock& clock_;
  Duration pause_;
  std::function<Async<T>()> operation_;
  Semaphore lock_;
  /// The batch that new callers join, whose run has not started. Null if nobody is waiting for one.
  std::shared_ptr<Batch> next_;
  /// When the pause after the last run ends.
  Instant next_start_{};
};

}  // namespace cistern
