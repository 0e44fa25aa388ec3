// Finds out from the scheduler when and how each buffer's job has ended.
//
// Epilogs come late, twice or never, so one is only a reason to ask. The answers go into
// Buffer::job_status, and take effect with the buffer's next update. If the scheduler cannot be
// asked, the status stays as it was.
#pragma once

#include "bbd/coordinator/slurm/scheduler.hpp"
#include "bbd/coordinator/state/buffer.hpp"
#include "common/async/sync.hpp"
#include "common/async/thread_pool.hpp"
#include "common/site/config.hpp"

namespace cistern::coordinator {

/// The Coordinator owns the one instance.
class JobMonitor {
 public:
  JobMonitor(Clock& clock, ThreadPool& pool, Scheduler& scheduler, const Config& config)
      : clock_(clock), pool_(pool), scheduler_(scheduler), config_(config) {}

  /// Asks the scheduler about a buffer's job, even if the job is known to have ended.
  Task<> refresh(Buffer& buffer);
  /// Calls refresh(), unless the job is known to have ended or the buffer is persistent.
  Task<> check_for_end(Buffer& buffer);
  /// Calls check_for_end() if this is the first epilog that any of the buffer's nodes has reported.
  Task<> on_epilog(Buffer& buffer);
  /// Calls check_for_end() when that is due: every 30 s, or each time while the buffer starts or
  /// has no epilog left to wait for. Call it once a tick.
  Task<> poll(Buffer& buffer);

  /// Fills in the observations about the job's end.
  void observe(const Buffer& buffer, Observations& observed) const;

 private:
  Clock& clock_;
  ThreadPool& pool_;
  Scheduler& scheduler_;
  const Config& config_;
};

}  // namespace cistern::coordinator
