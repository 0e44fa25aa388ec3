#include "libckpt/compat/scr/schedule.hpp"

namespace cistern::ckpt::compat::scr {

void Schedule::note_checkpoint(Instant begun) {
  last_checkpoint_ = std::chrono::steady_clock::now();
  total_cost_ += last_checkpoint_ - begun;
  ++checkpoints_;
}

void Schedule::watch_for_signal() {
  if (!watch_) watch_.emplace(SIGUSR1);
}

bool Schedule::needs_checkpoint() {
  ++calls_;
  return any_rank_says(is_halt_due() || (group_.rank() == 0 && is_checkpoint_due()));
}

bool Schedule::should_halt() { return any_rank_says(is_halt_due()); }

bool Schedule::is_checkpoint_due() const {
  const Seconds since = std::chrono::steady_clock::now() - last_checkpoint_;
  if (timing_.calls != 0 && calls_ % timing_.calls == 0) return true;
  if (timing_.seconds != 0 && since.count() >= timing_.seconds) return true;
  if (timing_.overhead_percent == 0) return false;
  if (checkpoints_ == 0) return true;  // To learn what one costs.
  const Seconds cost = total_cost_ / checkpoints_;
  return 100 * (cost / (since + cost)) < timing_.overhead_percent;
}

bool Schedule::is_halt_due() {
  if (watch_ && watch_->has_fired()) return true;
  if (timing_.halt_seconds == 0 || group_.rank() != 0) return false;
  const std::optional<Seconds> left =
      timing_.end_time == 0
          ? limit_.time_left()
          : Seconds(timing_.end_time) - std::chrono::system_clock::now().time_since_epoch();
  return left && left->count() <= timing_.halt_seconds;
}

bool Schedule::any_rank_says(bool yes) {
  int64_t vote = yes ? 1 : 0;
  group_.maximize({&vote, 1});
  return vote != 0;
}

}  // namespace cistern::ckpt::compat::scr
