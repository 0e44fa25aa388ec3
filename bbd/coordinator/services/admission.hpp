// Admits a job: reads its directives from the scheduler, and creates its buffer's record.
//
// That happens when the first of its nodes joins, or when Slurm's pre_run hook asks. Admissions run
// one at a time, so the many nodes of a job make one record.
#pragma once

#include <set>

#include "bbd/coordinator/services/job_ordering.hpp"
#include "bbd/coordinator/services/persistent_registry.hpp"
#include "bbd/coordinator/slurm/scheduler.hpp"
#include "bbd/coordinator/state/buffer_table.hpp"
#include "bbd/coordinator/state/buffer_updater.hpp"
#include "common/async/sync.hpp"
#include "common/async/thread_pool.hpp"
#include "common/control/buffer_protocol.hpp"

namespace cistern::coordinator {

/// The Coordinator owns the one instance.
class Admission {
 public:
  Admission(Clock& clock, ThreadPool& pool, Scheduler& scheduler, BufferTable& buffers,
            BufferUpdater& updater, JobOrdering& ordering, PersistentRegistry& persistent)
      : clock_(clock),
        pool_(pool),
        scheduler_(scheduler),
        buffers_(buffers),
        updater_(updater),
        ordering_(ordering),
        persistent_(persistent) {}

  /// Returns the buffer of a job's run, which it creates if need be, or null if the job asks for
  /// none. A job whose directives cannot be honoured gets a buffer that is already released, with
  /// the reason. EBUSY if an earlier job with the same id still has a buffer.
  Async<BufferPtr> find_or_admit(const JoinBuffer& request);
  /// Forgets which jobs were found to ask for no buffer. Call it once a tick.
  void clear_cache() { without_buffer_.clear(); }

 private:
  Clock& clock_;
  ThreadPool& pool_;
  Scheduler& scheduler_;
  BufferTable& buffers_;
  BufferUpdater& updater_;
  JobOrdering& ordering_;
  PersistentRegistry& persistent_;
  Semaphore lock_{clock_, 1};
  /// Jobs lately found to want no buffer, so that Slurm is asked once and not once for each node.
  std::set<BufferId> without_buffer_;
};

}  // namespace cistern::coordinator
