// Does once, for all who wait, a job whose cost grows with the number of nodes.
//
// If each node had it done for itself, the cost would be quadratic. The pause between crossings
// grows with the nodes too, so the share of time that they take does not.
#pragma once

#include "common/async/sync.hpp"

namespace cistern {

/// It must outlive its passengers' calls.
template <class T = Done>
class Coalescer {
 public:
  Coalescer(Clock& clock, size_t nodes, std::function<Async<T>()> job)
      : clock_(clock), pause_(kPausePerNode * nodes), job_(std::move(job)), lock_(clock, 1) {}

  /// The outcome of a crossing that begins after this call.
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

  struct Batch {
    Signal ended;
    std::optional<Result<T>> outcome{};
  };

  Task<> run_batch(Batch& batch) {
    const Semaphore::Permit lock = co_await lock_.acquire();
    if (next_start_ > clock_.now()) co_await sleep_for(clock_, next_start_ - clock_.now());
    next_.reset();
    batch.outcome = co_await job_();
    next_start_ = clock_.now() + pause_;
    batch.ended.notify_all();
  }

  Clock& clock_;
  Duration pause_;
  std::function<Async<T>()> job_;
  Semaphore lock_;
  std::shared_ptr<Batch> next_;
  Instant next_start_{};
};

}  // namespace cistern
