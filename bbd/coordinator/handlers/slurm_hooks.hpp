// Answers the hooks of Slurm's burst buffer plugin, which reach the coordinator through bbctl: to
// start a job's buffer, to wait for its drain, and to look at a job again at its teardown. Only
// privileged callers may ask. The hook that waits for persistent buffers goes to
// PersistentRegistry.
#pragma once

#include "bbd/coordinator/services/admission.hpp"
#include "bbd/coordinator/services/persistent_registry.hpp"
#include "bbd/coordinator/slurm/scheduler.hpp"
#include "bbd/coordinator/state/buffer_table.hpp"
#include "bbd/coordinator/state/buffer_updater.hpp"
#include "bbd/coordinator/state/job_monitor.hpp"
#include "bbd/coordinator/state/node_registry.hpp"
#include "common/async/sync.hpp"
#include "common/async/thread_pool.hpp"
#include "common/control/service.hpp"
#include "common/control/site_protocol.hpp"
#include "common/site/config.hpp"

namespace cistern::coordinator {

/// The Coordinator owns the one instance.
class SlurmHooks {
 public:
  SlurmHooks(Clock& clock, ThreadPool& pool, Scheduler& scheduler, const Config& config,
             BufferTable& buffers, NodeRegistry& node_registry, JobMonitor& job_monitor,
             BufferUpdater& updater, PersistentRegistry& persistent, Admission& admission)
      : clock_(clock),
        pool_(pool),
        scheduler_(scheduler),
        config_(config),
        buffers_(buffers),
        node_registry_(node_registry),
        job_monitor_(job_monitor),
        updater_(updater),
        persistent_(persistent),
        admission_(admission) {}

  void add_handlers(Service& service);

  /// Ends the stage-out of a job whose hook has failed, since Slurm keeps such a job until somebody
  /// hurries it. A job whose data has expired is left as it is. Call it once the buffer is
  /// released, until Record::hook_failed is clear.
  Task<> end_stage_out(Buffer& buffer);

 private:
  Async<bool> start_buffer(const StartBuffer& request, Caller& caller);
  Async<bool> await_stage_out(const AwaitStageOut& request, Caller& caller);
  Async<bool> refresh_job(const RefreshJob& request, Caller& caller);

  /// True if a stage-out hook may wait for this held buffer, within the limits for the site and for
  /// one user.
  [[nodiscard]] bool may_keep_hook_waiting(const Buffer& buffer) const;

  Clock& clock_;
  ThreadPool& pool_;
  Scheduler& scheduler_;
  const Config& config_;
  BufferTable& buffers_;
  NodeRegistry& node_registry_;
  JobMonitor& job_monitor_;
  BufferUpdater& updater_;
  PersistentRegistry& persistent_;
  Admission& admission_;
};

}  // namespace cistern::coordinator
