// Keeps jobs away from nodes whose device cannot be used. It requeues a job that meets such a
// device as it starts, and withdraws the node's GRES so that Slurm sends no more.
//
// A device that fails under a running job is dealt with in lifecycle/membership.hpp, which retires
// it, and in lifecycle/failover.hpp.
#pragma once

#include "bbd/coordinator/slurm/scheduler.hpp"
#include "bbd/coordinator/slurm/withdrawals.hpp"
#include "bbd/coordinator/state/buffer.hpp"
#include "bbd/coordinator/state/job_monitor.hpp"
#include "bbd/coordinator/state/node_registry.hpp"
#include "common/async/sync.hpp"
#include "common/async/thread_pool.hpp"
#include "common/base/text.hpp"
#include "common/control/service.hpp"
#include "common/runtime/log.hpp"
#include "common/site/config.hpp"

namespace cistern::coordinator {

/// The Coordinator owns the one instance.
class FailedDevices {
 public:
  FailedDevices(Clock& clock, ThreadPool& pool, Scheduler& scheduler, const Config& config,
                NodeRegistry& node_registry, JobMonitor& job_monitor, std::string scratch)
      : clock_(clock),
        pool_(pool),
        scheduler_(scheduler),
        config_(config),
        node_registry_(node_registry),
        job_monitor_(job_monitor),
        withdrawals_(scheduler, join_path(config.records_directory(), "withdrawn"),
                     std::move(scratch)) {}

  /// Reads what an earlier coordinator has withdrawn. Call it once, before serving.
  Status load() { return withdrawals_.load(); }
  void add_handlers(Service& service);

  /// Has Slurm run a job elsewhere, because the device of one of its nodes failed as it started.
  /// Does nothing once the buffer is running. Call it before the failure goes into the record, so
  /// that no task of the job has been allowed to start.
  Task<> requeue_job(Buffer& buffer, NodeId node, const std::string& failure);
  /// Makes Slurm's GRES counts follow what the nodes have last said of their pools, if the site
  /// counts buffers as a GRES. A failure is only logged, so call it once a tick.
  Task<> update_withdrawals();

 private:
  Async<> report_stats(const ReportStats& request, Caller& caller);

  Clock& clock_;
  ThreadPool& pool_;
  Scheduler& scheduler_;
  const Config& config_;
  NodeRegistry& node_registry_;
  JobMonitor& job_monitor_;
  Withdrawals withdrawals_;
  log::Recurring withdrawal_failed_;
};

}  // namespace cistern::coordinator
