// One rank's opinion on when to save and when to stop, from the times that it is told.
#pragma once

#include <optional>

#include "common/async/clock.hpp"
#include "common/plan/plan.hpp"

namespace cistern::ckpt {

using Seconds = std::chrono::duration<double>;

/// The time to compute between saves that loses least to saving and to failures together: Young's
/// optimum with Daly's correction.
Seconds best_interval(Seconds cost, Seconds mtbf);

class Pacer {
 public:
  Pacer(const CheckpointPolicy& policy, Seconds margin, Instant now);

  /// The application's state is safe as of `now`, by a save or a restore.
  void note_safe(Instant now) { safe_at_ = now; }
  /// A save has held the application up for this long.
  void note_save(Seconds blocked);
  /// The last save has held it up some more, at its fence.
  void note_fence(Seconds blocked);

  [[nodiscard]] bool should_save(Instant now) const;
  /// Whether `left` might be too little for another step, and then a save. The save must also write
  /// `unbuffered_bytes` before the program may end.
  bool should_stop(Instant now, std::optional<Seconds> left, uint64_t unbuffered_bytes);

 private:
  std::optional<Seconds> interval_;
  Seconds mtbf_;
  Seconds margin_;
  Instant safe_at_;
  /// A running mean, in which the last save weighs half.
  std::optional<Seconds> cost_;
  Seconds last_cost_{};
  Seconds longest_save_{};
  std::optional<Instant> last_asked_;
  Seconds longest_step_{};
};

}  // namespace cistern::ckpt
