// Does once, for all who wait, a job whose cost grows with the number of nodes.
//
// If each node had it done for itself, the cost would be quadratic. The pause between crossings
// grows with the nodes too, so the share of time that they take does not.
#pragma once

#include "common/async/sync.hpp"

namespace cistern {

/// It must outlive its passengers' calls.
template <class T = Done>
class Ferry {
 public:
  Ferry(Clock& clock, size_t nodes, std::function<Async<T>()> job)
      : clock_(clock), pause_(kPausePerNode * nodes), job_(std::move(job)), berth_(clock, 1) {}

  /// The outcome of a crossing that begins after this call.
  Async<T> take() {
    const bool first = !next_;
    if (first) next_ = std::make_shared<Crossing>(Crossing{Signal(clock_)});
    const std::shared_ptr<Crossing> crossing = next_;
    if (first) co_await cross(*crossing);
    while (!crossing->outcome) co_await crossing->ended.wait();
    co_return *crossing->outcome;
  }

 private:
  static constexpr Duration kPausePerNode = 250us;

  struct Crossing {
    Signal ended;
    std::optional<Result<T>> outcome{};
  };

  Task<> cross(Crossing& crossing) {
    const Semaphore::Permit berth = co_await berth_.acquire();
    if (departure_ > clock_.now()) co_await sleep_for(clock_, departure_ - clock_.now());
    next_.reset();
    crossing.outcome = co_await job_();
    departure_ = clock_.now() + pause_;
    crossing.ended.notify_all();
  }

  Clock& clock_;
  Duration pause_;
  std::function<Async<T>()> job_;
  Semaphore berth_;
  std::shared_ptr<Crossing> next_;
  Instant departure_{};
};

}  // namespace cistern
