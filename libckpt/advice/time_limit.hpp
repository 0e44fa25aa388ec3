// When Slurm will end this job.
#pragma once

#include <atomic>

#include "libckpt/advice/pacer.hpp"
#include "libckpt/base/background.hpp"

namespace cistern::ckpt {

/// Slurm before 23.02 does not tell a job its end, and any release can change it, so this asks
/// squeue: once at the start, and then every minute behind the application.
class TimeLimit {
 public:
  /// Empty outside a job, or if it has no limit.
  std::optional<Seconds> time_left();

 private:
  Status refresh(const std::string& job);

  /// In seconds since 1970; 0 for none.
  std::atomic<int64_t> end_ = 0;
  std::optional<Instant> asked_at_;
  Background requester_;
};

}  // namespace cistern::ckpt
