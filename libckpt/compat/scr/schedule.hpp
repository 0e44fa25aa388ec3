// SCR's rules for when to checkpoint and when to halt.
#pragma once

#include "libckpt/advice/time_limit.hpp"
#include "libckpt/base/signals.hpp"
#include "libckpt/compat/scr/config.hpp"

namespace cistern::ckpt::compat::scr {

/// The Session owns one. Times are measured by rank 0's clock.
class Schedule {
 public:
  Schedule(Group& group, const Timing& timing) : group_(group), timing_(timing) {}

  /// Records that a checkpoint, which began at `begun`, has just been completed.
  void note_checkpoint(Instant begun);
  /// Makes SIGUSR1 ask for a halt from now on. It replaces SCR's command scr_halt.
  void watch_for_signal();

  /// Collective. True if a checkpoint or a halt is due.
  bool needs_checkpoint();
  /// Collective. True if any rank has had the signal, or the job's time is nearly up.
  bool should_halt();

 private:
  [[nodiscard]] bool is_checkpoint_due() const;
  bool is_halt_due();
  /// Collective. True if any rank passes true.
  bool any_rank_says(bool yes);

  Group& group_;
  Timing timing_;
  /// How many times needs_checkpoint() has been called.
  uint64_t calls_ = 0;
  uint64_t checkpoints_ = 0;
  Seconds total_cost_{};
  Instant last_checkpoint_ = std::chrono::steady_clock::now();
  std::optional<SignalWatch> watch_;
  TimeLimit limit_;
};

}  // namespace cistern::ckpt::compat::scr
