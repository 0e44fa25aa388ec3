// The part of running jobs in order that has to ask the scheduler, or wait.
//
// The rules for which buffers must drain before a job starts are in lifecycle/predecessors.hpp.
// They go by what the coordinator knows of other jobs, which this class brings up to date first.
#pragma once

#include "bbd/coordinator/slurm/scheduler.hpp"
#include "bbd/coordinator/state/buffer_table.hpp"
#include "bbd/coordinator/state/failure_detector.hpp"
#include "bbd/coordinator/state/job_monitor.hpp"
#include "common/async/sync.hpp"
#include "common/async/thread_pool.hpp"
#include "common/control/buffer_protocol.hpp"

namespace cistern::coordinator {

/// The Coordinator owns the one instance.
class JobOrdering {
 public:
  JobOrdering(Clock& clock, ThreadPool& pool, Scheduler& scheduler, BufferTable& buffers,
              JobMonitor& job_monitor, FailureDetector& failure_detector)
      : clock_(clock),
        pool_(pool),
        scheduler_(scheduler),
        buffers_(buffers),
        job_monitor_(job_monitor),
        failure_detector_(failure_detector) {}

  /// Asks the scheduler about the jobs that `record`'s job may have to follow, since one may have
  /// ended so lately that no epilog has said so. Marks the job's own earlier runs as requeued.
  Task<> refresh_predecessors(const Record& record);
  /// Calls refresh_predecessors() again if the buffer is still starting, and the report has new
  /// aliases. An *alias* says where a path in the plan leads once its symbolic links are resolved,
  /// which can reveal that another job writes there.
  Task<> refresh_for_aliases(const Buffer& buffer, const NodeReport& report);
  /// For a job with no buffer, waits for the drains of the jobs that its --dependency names. EAGAIN
  /// if one is still draining after 10 s, and ESTALE if one's drain has failed.
  Async<> await_dependencies(const JoinBuffer& request);

 private:
  Clock& clock_;
  ThreadPool& pool_;
  Scheduler& scheduler_;
  BufferTable& buffers_;
  JobMonitor& job_monitor_;
  FailureDetector& failure_detector_;
};

}  // namespace cistern::coordinator
