#include "libckpt/advice/pacer.hpp"

#include <algorithm>
#include <cmath>

#include "common/base/units.hpp"

namespace cistern::ckpt {
namespace {

/// A low estimate of how fast one rank can write to busy shared storage.
constexpr double kCautiousBytesPerSecond = 50 * kMiB;

}  // namespace

Seconds best_interval(Seconds cost, Seconds mtbf) {
  if (cost >= mtbf / 2) return mtbf;
  return Seconds(std::sqrt(2 * cost.count() * mtbf.count())) - cost;
}

Pacer::Pacer(const CheckpointPolicy& policy, Seconds margin, Instant now)
    : interval_(policy.interval_seconds),
      mtbf_(policy.mtbf_seconds),
      margin_(margin),
      safe_at_(now) {}

void Pacer::note_save(Seconds blocked) {
  cost_ = (cost_.value_or(blocked) + blocked) / 2;
  last_cost_ = blocked;
  longest_save_ = std::max(longest_save_, last_cost_);
}

void Pacer::note_fence(Seconds blocked) {
  if (cost_) *cost_ += blocked / 2;
  last_cost_ += blocked;
  longest_save_ = std::max(longest_save_, last_cost_);
}

bool Pacer::should_save(Instant now) const {
  if (interval_) return now - safe_at_ >= *interval_;
  // The first save is what measures the cost.
  return !cost_ || now - safe_at_ >= best_interval(*cost_, mtbf_);
}

bool Pacer::should_stop(Instant now, std::optional<Seconds> left, uint64_t unbuffered_bytes) {
  longest_step_ = std::max<Seconds>(longest_step_, now - last_asked_.value_or(now));
  last_asked_ = now;
  const Seconds writing(static_cast<double>(unbuffered_bytes) / kCautiousBytesPerSecond);
  return left && *left <= longest_step_ + (2 * longest_save_) + writing + margin_;
}

}  // namespace cistern::ckpt
