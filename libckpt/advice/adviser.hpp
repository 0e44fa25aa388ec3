// "Should I save?" and "should I stop?", with one answer on all ranks.
#pragma once

#include <list>

#include "libckpt/advice/time_limit.hpp"
#include "libckpt/base/group.hpp"
#include "libckpt/base/options.hpp"
#include "libckpt/base/signals.hpp"

namespace cistern::ckpt {

class Adviser {
 public:
  Adviser(Group& group, const CheckpointPolicy& policy, StopOptions options);

  Pacer& pacer() { return pacer_; }

  // Collective. `ready` may hold this rank's reason to fail.
  Result<bool> should_save(const Status& ready);
  /// See Pacer for `unbuffered_bytes`.
  Result<bool> should_stop(const Status& ready, uint64_t unbuffered_bytes);

 private:
  std::optional<Seconds> time_left();

  Group& group_;
  StopOptions options_;
  Instant opened_at_;
  Pacer pacer_;
  std::list<SignalWatch> watches_;
  TimeLimit limit_;
  bool stopping_ = false;
};

}  // namespace cistern::ckpt
