// The coordinator's periodic pass over all buffers.
//
// Epilogs come late, twice or never, and nodes fall silent, so time too must move buffers on. The
// pass also repeats whatever has failed since the last, and removes old records.
#pragma once

#include "bbd/coordinator/handlers/slurm_hooks.hpp"
#include "bbd/coordinator/services/admission.hpp"
#include "bbd/coordinator/services/failed_devices.hpp"
#include "bbd/coordinator/services/notice_delivery.hpp"
#include "bbd/coordinator/services/reports.hpp"
#include "bbd/coordinator/state/buffer_table.hpp"
#include "bbd/coordinator/state/buffer_updater.hpp"
#include "bbd/coordinator/state/failure_detector.hpp"
#include "bbd/coordinator/state/job_monitor.hpp"
#include "bbd/coordinator/state/traces.hpp"
#include "common/async/sync.hpp"

namespace cistern::coordinator {

/// The Coordinator owns the one instance.
class Reconciler {
 public:
  Reconciler(Clock& clock, BufferTable& buffers, Traces& traces, JobMonitor& job_monitor,
             FailureDetector& failure_detector, BufferUpdater& updater, NoticeDelivery& notices,
             Reports& reports, Admission& admission, FailedDevices& failed_devices,
             SlurmHooks& slurm_hooks)
      : clock_(clock),
        buffers_(buffers),
        traces_(traces),
        job_monitor_(job_monitor),
        failure_detector_(failure_detector),
        updater_(updater),
        notices_(notices),
        reports_(reports),
        admission_(admission),
        failed_devices_(failed_devices),
        slurm_hooks_(slurm_hooks) {}

  /// Makes a pass after every kTick, for ever.
  Task<> run();

 private:
  Task<> reconcile(BufferPtr buffer);

  Clock& clock_;
  BufferTable& buffers_;
  Traces& traces_;
  JobMonitor& job_monitor_;
  FailureDetector& failure_detector_;
  BufferUpdater& updater_;
  NoticeDelivery& notices_;
  Reports& reports_;
  Admission& admission_;
  FailedDevices& failed_devices_;
  SlurmHooks& slurm_hooks_;
};

}  // namespace cistern::coordinator
