// Finds out how long it is until Slurm ends this job.
#pragma once

#include <atomic>

#include "libckpt/advice/pacer.hpp"
#include "libckpt/base/background.hpp"

namespace cistern::ckpt {

/// Slurm before 23.02 does not tell a job its end time, and in any release the limit can change
/// while the job runs. So this asks squeue. An Adviser, or SCR's Schedule, owns one and uses it on
/// rank 0.
class TimeLimit {
 public:
  /// Returns nothing outside a job, or if its limit is unknown or absent. The first call waits up
  /// to 10 s for squeue. Later calls ask again in the background, at most once a minute.
  std::optional<Seconds> time_left();

 private:
  Status refresh(const std::string& job);

  /// The job's end time, in seconds since 1970, or 0 if it has none.
  std::atomic<int64_t> end_ = 0;
  std::optional<Instant> asked_at_;
  Background refresher_;
};

}  // namespace cistern::ckpt
