// Works out when to save and when to stop, from how long saves and steps have taken.
#pragma once

#include <optional>

#include "common/async/clock.hpp"
#include "common/plan/plan.hpp"

namespace cistern::ckpt {

using Seconds = std::chrono::duration<double>;

/// Returns how long to compute between saves so as to lose the least time to saving and to failures
/// together: Young's optimum with Daly's correction. `cost` is the time that a save takes, and
/// `mtbf` is the mean time between failures.
Seconds best_interval(Seconds cost, Seconds mtbf);

/// Pure arithmetic for one rank: the caller passes in all times. An Adviser owns one.
class Pacer {
 public:
  Pacer(const CheckpointPolicy& policy, Seconds margin, Instant now);

  /// Records that the application's state was saved or restored at `now`.
  void note_safe(Instant now) { safe_at_ = now; }
  /// Records that a save blocked the application for this long.
  void note_save(Seconds blocked);
  /// Adds to the last save's cost the time spent at its fence, which is ckpt_wait(CKPT_CAPTURED).
  void note_fence(Seconds blocked);

  /// True once interval=, or else the best interval, has passed since the last save or restore.
  /// Without interval=, it is also true until a first save has measured the cost.
  [[nodiscard]] bool should_save(Instant now) const;
  /// True if the time `left` might be too little for another step and then a save. A step is the
  /// time between two calls. The save must also write `unbuffered_bytes` before the program may
  /// end.
  bool should_stop(Instant now, std::optional<Seconds> left, uint64_t unbuffered_bytes);

 private:
  std::optional<Seconds> interval_;
  Seconds mtbf_;
  Seconds margin_;
  Instant safe_at_;
  /// The cost of a save, as a running mean in which the last save weighs half.
  std::optional<Seconds> cost_;
  Seconds last_cost_{};
  Seconds longest_save_{};
  std::optional<Instant> last_asked_;
  Seconds longest_step_{};
};

}  // namespace cistern::ckpt
