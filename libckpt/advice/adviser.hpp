// Answers ckpt_should_save and ckpt_should_stop, with the same answer on all ranks.
#pragma once

#include <list>

#include "libckpt/advice/time_limit.hpp"
#include "libckpt/base/group.hpp"
#include "libckpt/base/options.hpp"
#include "libckpt/base/signals.hpp"

namespace cistern::ckpt {

/// A Checkpoint owns one, and reports its saves and restores to pacer().
class Adviser {
 public:
  Adviser(Group& group, const CheckpointPolicy& policy, StopOptions options);

  Pacer& pacer() { return pacer_; }

  // These two are collective. An error in any rank's `ready` makes the call fail on all.

  /// True if rank 0's Pacer says that a save is due.
  Result<bool> should_save(const Status& ready);
  /// True if any rank has had a stop signal, or the job's time is nearly up. Once true, it stays
  /// so. The first call starts to catch the signals. `unbuffered_bytes` is what this rank must
  /// write to backing storage itself before it exits, which is 0 with a buffer.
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
