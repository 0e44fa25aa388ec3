// A buffer as the coordinator has it in memory: its stored record, and the state beside that which
// is not stored, and so starts afresh when the coordinator restarts.
#pragma once

#include <map>
#include <memory>
#include <set>

#include "bbd/coordinator/lifecycle/inbox.hpp"
#include "bbd/coordinator/lifecycle/record.hpp"
#include "common/async/sync.hpp"
#include "common/runtime/coalescer.hpp"

namespace cistern::coordinator {

/// The pause between two passes of the Reconciler over all buffers.
inline constexpr Duration kTick = 2s;

/// When a buffer's nodes were last heard from. FailureDetector maintains it.
struct Liveness {
  /// For each node, when its bbd last sent a request about this buffer.
  std::vector<Instant> last_heard;
  /// Counts liveness probes. Raising it ends the nodes' long polls, so that those which are alive
  /// ask again at once.
  uint64_t probes = 0;
  /// For each node that has yet to answer a probe, when it was first probed.
  std::map<size_t, Instant> probed_at{};
  /// The nodes that Slurm has shown down. It has taken them out of the job, even if they are back.
  std::set<std::string> been_down{};
  /// A node that was long silent has come back, and the others have until this time to follow.
  Instant recovering_until{};
};

/// What is known of the run that a buffer belongs to. JobMonitor maintains it.
struct JobStatus {
  /// When the scheduler was last asked.
  Instant last_checked;
  /// When the scheduler first said that the run was over.
  std::optional<Instant> ended_at{};
  /// Some node has had its epilog.
  bool epilog_seen = false;
  /// The scheduler has forgotten the job, has requeued it, or has given its id to another job.
  bool superseded = false;
  /// The job is to run again, or has done so. JobOrdering sets it too, when a later run starts.
  bool requeued = false;
  /// The run ended, and not by exiting with 0.
  bool failed = false;
  /// The run was ended by scancel --hurry.
  bool hurried = false;
};

/// BufferTable owns the buffers. A task that waits holds a BufferPtr, since the table may meanwhile
/// forget the buffer, or replace it with that of a new job with the same id.
struct Buffer {
  /// To change the record, give a changed copy to BufferUpdater::update().
  Record record;
  Liveness liveness;
  JobStatus job_status;
  /// Wakes long polls when the record has been written, and for a liveness probe.
  Signal changed;

  // Maintained by BufferUpdater.
  Inbox inbox{};
  /// Flushes the inbox into the record, once for all the reports that wait.
  std::unique_ptr<Coalescer<>> inbox_flusher{};
  /// The revision of the desired state in which the membership last changed.
  uint64_t members_revision = 0;

  // Maintained by NoticeDelivery.
  /// A task is taking the record's notices to the job's output.
  bool delivering = false;
  /// That task's last attempt failed.
  bool output_unreachable = false;

  // Maintained by SlurmHooks.
  /// When Slurm's pre_run hook was last told that the job may start.
  Instant start_allowed_at{};
  /// Until this time, the buffer counts as held with a stage-out hook waiting for it.
  Instant hook_waits_until{};

  // Maintained by FailedDevices.
  /// A device failed as the job started, and Slurm has been asked to run the job elsewhere.
  bool requeue_requested = false;
};

using BufferPtr = std::shared_ptr<Buffer>;

}  // namespace cistern::coordinator
