// SCR's rules for when to checkpoint and when to halt.
#pragma once

#include "libckpt/advice/time_limit.hpp"
#include "libckpt/base/signals.hpp"
#include "libckpt/compat/scr/config.hpp"

namespace cistern::ckpt::compat::scr {

/// The questions are collective, and go by rank 0's clock.
class Schedule {
 public:
  Schedule(Group& group, const Timing& timing) : group_(group), timing_(timing) {}

  void note_checkpoint(Instant begun);
  /// From now on SIGUSR1 asks for a halt, as the command scr_halt does of SCR.
  void watch_for_signal();

  bool needs_checkpoint();
  bool should_halt();

 private:
  [[nodiscard]] bool is_checkpoint_due() const;
  bool is_halt_due();
  bool any_says(bool yes);

  Group& group_;
  Timing timing_;
  uint64_t questions_ = 0;
  uint64_t checkpoints_ = 0;
  Seconds total_cost_{};
  Instant last_checkpoint_ = std::chrono::steady_clock::now();
  std::optional<SignalWatch> watch_;
  TimeLimit limit_;
};

}  // namespace cistern::ckpt::compat::scr
