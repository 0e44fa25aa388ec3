// The coordinator is the one authority on buffers: their plans, keys, epochs and phases. It saves a
// record before it answers, and is never on the data path, so jobs run on while it restarts.
//
// Its code is in layers, each of which uses only those listed before it:
//
//   lifecycle/   The decisions, as pure functions of a Record and Observations.
//   slurm/       The Scheduler interface, and the code that talks to Slurm.
//   state/       The buffers, what is known of their jobs and nodes, and how they are updated.
//   services/    Admission, job ordering, persistent buffers, notices, reports and failed devices.
//   handlers/    The requests of nodes, of Slurm's hooks and of users.
//   Reconciler   The periodic pass that moves buffers on when no request does.
#pragma once

#include <string>

#include "bbd/coordinator/handlers/node_handlers.hpp"
#include "bbd/coordinator/handlers/slurm_hooks.hpp"
#include "bbd/coordinator/handlers/user_commands.hpp"
#include "bbd/coordinator/reconciler.hpp"
#include "bbd/coordinator/services/admission.hpp"
#include "bbd/coordinator/services/failed_devices.hpp"
#include "bbd/coordinator/services/job_ordering.hpp"
#include "bbd/coordinator/services/notice_delivery.hpp"
#include "bbd/coordinator/services/persistent_registry.hpp"
#include "bbd/coordinator/services/reports.hpp"
#include "bbd/coordinator/slurm/scheduler.hpp"
#include "bbd/coordinator/state/buffer_table.hpp"
#include "bbd/coordinator/state/buffer_updater.hpp"
#include "bbd/coordinator/state/failure_detector.hpp"
#include "bbd/coordinator/state/job_monitor.hpp"
#include "bbd/coordinator/state/node_registry.hpp"
#include "bbd/coordinator/state/traces.hpp"
#include "common/async/thread_pool.hpp"
#include "common/control/service.hpp"
#include "common/site/config.hpp"

namespace cistern::coordinator {

/// Constructs the coordinator's parts, connects them and starts them. A daemon makes one, which
/// must live as long as its event loop runs. All the parts are used on that loop.
class Coordinator {
 public:
  /// `pool` must have one thread, which makes the scheduler's blocking calls. Records are written
  /// in the directory `scratch`, if one is named, and then renamed into place (see Leadership).
  Coordinator(Clock& clock, ThreadPool& pool, Scheduler& scheduler, const Config& config,
              const std::string& scratch = {});

  /// Loads the records of an earlier coordinator, adds all handlers to `service`, and starts the
  /// periodic pass. Call it once.
  Status start(Service& service);

 private:
  // Each part refers only to those above it.
  BufferTable buffers_;
  Traces traces_;
  NodeRegistry node_registry_;
  JobMonitor job_monitor_;
  FailureDetector failure_detector_;
  BufferUpdater updater_;

  NoticeDelivery notices_;
  Reports reports_;
  JobOrdering ordering_;
  PersistentRegistry persistent_;
  Admission admission_;
  FailedDevices failed_devices_;

  NodeHandlers node_handlers_;
  SlurmHooks slurm_hooks_;
  UserCommands user_commands_;
  Reconciler reconciler_;
};

}  // namespace cistern::coordinator
