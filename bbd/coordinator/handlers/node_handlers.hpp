// Answers the requests by which each node's bbd joins a buffer, reports on it, and waits for its
// desired state and for commands. Only privileged callers may make them.
#pragma once

#include "bbd/coordinator/services/admission.hpp"
#include "bbd/coordinator/services/failed_devices.hpp"
#include "bbd/coordinator/services/job_ordering.hpp"
#include "bbd/coordinator/services/reports.hpp"
#include "bbd/coordinator/services/staging_grants.hpp"
#include "bbd/coordinator/state/buffer_table.hpp"
#include "bbd/coordinator/state/buffer_updater.hpp"
#include "bbd/coordinator/state/failure_detector.hpp"
#include "bbd/coordinator/state/job_monitor.hpp"
#include "bbd/coordinator/state/node_registry.hpp"
#include "common/async/sync.hpp"
#include "common/control/service.hpp"
#include "common/site/config.hpp"

namespace cistern::coordinator {

/// The Coordinator owns the one instance.
class NodeHandlers {
 public:
  NodeHandlers(Clock& clock, const Config& config, BufferTable& buffers,
               NodeRegistry& node_registry, JobMonitor& job_monitor,
               FailureDetector& failure_detector, BufferUpdater& updater, Reports& reports,
               JobOrdering& ordering, Admission& admission, FailedDevices& failed_devices)
      : clock_(clock),
        config_(config),
        buffers_(buffers),
        node_registry_(node_registry),
        job_monitor_(job_monitor),
        failure_detector_(failure_detector),
        updater_(updater),
        reports_(reports),
        ordering_(ordering),
        admission_(admission),
        failed_devices_(failed_devices) {}

  void add_handlers(Service& service);

 private:
  Async<NodeCommands> await_commands(const AwaitCommands& request, Caller& caller);
  Async<std::optional<Assignment>> join(const JoinBuffer& request, Caller& caller);
  Async<> report(const ReportNode& request, Caller& caller);
  Async<DesiredState> await_desired_state(const AwaitDesiredState& request, Caller& caller);
  Async<StagingGrant> request_staging_grant(const RequestStagingGrant& request, Caller& caller);

  /// Checks the caller, counts its request as a heartbeat of `node`, and returns the buffer. ENOENT
  /// if there is no such buffer, or it has no such node.
  Result<BufferPtr> accept_heartbeat(BufferId id, NodeId node, const Caller& caller);

  Clock& clock_;
  const Config& config_;
  BufferTable& buffers_;
  NodeRegistry& node_registry_;
  JobMonitor& job_monitor_;
  FailureDetector& failure_detector_;
  BufferUpdater& updater_;
  Reports& reports_;
  JobOrdering& ordering_;
  Admission& admission_;
  FailedDevices& failed_devices_;
  StagingGrants staging_grants_{clock_, config_.site_staging};
};

}  // namespace cistern::coordinator
