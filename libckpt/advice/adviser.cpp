#include "libckpt/advice/adviser.hpp"

#include <algorithm>

namespace cistern::ckpt {

using std::chrono::steady_clock;

Adviser::Adviser(Group& group, const CheckpointPolicy& policy, StopOptions options)
    : group_(group),
      options_(std::move(options)),
      opened_at_(steady_clock::now()),
      pacer_(policy, Seconds(options_.margin_seconds), opened_at_) {}

/// Rank 0 decides. A save is collective, so the time that it takes there is the slowest rank's.
Result<bool> Adviser::should_save(const Status& ready) {
  const bool due = group_.rank() == 0 && pacer_.should_save(steady_clock::now());
  TRY_LET(votes, group_.begin(Call::kShouldSave, {.ready = ready, .vote = due ? 1 : 0}));
  return votes != 0;
}

Result<bool> Adviser::should_stop(const Status& ready, uint64_t unbuffered_bytes) {
  if (watches_.empty()) {
    for (const int signal : options_.signals) watches_.emplace_back(signal);
  }
  const std::optional<Seconds> left = group_.rank() == 0 ? time_left() : std::nullopt;
  const bool due = pacer_.should_stop(steady_clock::now(), left, unbuffered_bytes) || stopping_ ||
                   std::ranges::any_of(watches_, &SignalWatch::has_fired);
  TRY_LET(votes, group_.begin(Call::kShouldStop, {.ready = ready, .vote = due ? 1 : 0}));
  return stopping_ = votes != 0;
}

std::optional<Seconds> Adviser::time_left() {
  if (!options_.time_limit_seconds) return limit_.time_left();
  return Seconds(*options_.time_limit_seconds) - (steady_clock::now() - opened_at_);
}

}  // namespace cistern::ckpt
