// A reservation is one buffer on one node. It keeps the buffer's worker running and its mount in
// place for as long as the coordinator's desired state wants them, and then removes all of the
// buffer. It also relays the worker's reports to the coordinator, and the desired state to the
// worker.
#pragma once

#include <memory>

#include "bbd/node/cores.hpp"
#include "bbd/node/job_directories.hpp"
#include "common/async/sync.hpp"
#include "common/async/thread_pool.hpp"
#include "common/control/buffer_protocol.hpp"
#include "common/control/client.hpp"

namespace cistern::node {

/// What the ledger keeps of a reservation, which is all that a restarted bbd needs. Fields are
/// stored by position, so a new one goes at the end.
struct LedgerEntry {
  Assignment assignment;
  CoreSplit cores;
  /// Why the node cannot have the buffer, or empty.
  std::string refusal;
  /// Space has been found. Until then nothing is reserved.
  bool admitted = false;
  /// The latest worker process, which may have died.
  ProcessId worker;
  /// The job is over on this node.
  bool ended = false;
  /// Another job has begun since this one ended, so the worker runs at a low priority.
  bool low_priority = false;
};

/// What the Node and its reservations use of their daemon. All of it must outlive them.
struct NodeContext {
  Clock& clock;
  ThreadPool& pool;
  const Client& coordinator;
  const Config& config;
};

/// Returns the directory of the ledger, which has one file for each reservation.
std::string ledger_directory(const Config& config);

/// The Node makes one for each buffer that it joins, or finds in the ledger.
class Reservation : public std::enable_shared_from_this<Reservation> {
 public:
  /// Succeeds if the buffer's space can be reserved now. EAGAIN means that it can be later, and any
  /// other error that it cannot.
  using AdmissionCheck = std::function<Status(const Assignment&)>;

  /// `root_is_taken` says whether another run of the job has the $BB_ROOT that they share.
  Reservation(const NodeContext& context, LedgerEntry entry, AdmissionCheck check_admission,
              std::function<bool()> root_is_taken);
  /// Writes the ledger entry and starts the reservation's tasks, which keep it alive until nothing
  /// of the buffer is left. Call it once.
  void start();

  [[nodiscard]] const LedgerEntry& entry() const { return entry_; }
  [[nodiscard]] uint64_t reserved_bytes() const;
  [[nodiscard]] uint64_t used_bytes() const;
  /// True if the job has the buffer on this node, or is about to.
  [[nodiscard]] bool is_open() const { return !entry_.ended && !report_.gone; }
  /// True if the buffer is gone from this node, and no task of the job is likely to come and ask
  /// why.
  [[nodiscard]] bool can_be_forgotten() const;

  /// Waits one long poll. Returns true once the job's tasks may start or must fail. ECONNABORTED if
  /// the coordinator has not been heard from for a minute.
  Async<bool> await_start();
  /// Waits one long poll. Returns true once the buffer is gone or held, its start was abandoned, or
  /// the site's `drain_wait` has run out.
  Task<bool> await_drain();
  /// Returns the desired state once it differs from what the worker has seen, or after a long poll.
  Task<DesiredState> await_desired_state(const AwaitDesiredState& seen);

  /// Returns what a task needs to use the buffer, or the reason to fail the task.
  [[nodiscard]] Result<TaskSetup> task_setup() const;
  /// Notes that the job is over on this node, and unmounts the buffer. It may be repeated.
  void end();
  /// Call it when a job begins on this node. If this buffer's job is over, its drain then gets only
  /// the CPU and I/O that the new job leaves.
  void lower_priority();
  /// Reports to the coordinator that a device of the buffer's pool is failing.
  void note_failing_device();
  /// Takes the worker's report, to be sent on with the node's own.
  void on_worker_report(const ReportWorker& request);
  /// Stops the worker for good, and keeps the data.
  Task<> suspend();

 private:
  // The three tasks that start() begins. `self` keeps the reservation alive.
  Task<> follow_desired_state(std::shared_ptr<Reservation> self);
  Task<> send_reports(std::shared_ptr<Reservation> self);
  Task<> supervise(std::shared_ptr<Reservation> self);

  /// True if this node's member has failed over, so that the buffer goes on without the node.
  [[nodiscard]] bool is_dropped() const;
  /// Clears the failure of a running persistent buffer, so that its worker is started again, once
  /// 20 s have passed since the last start.
  void retry_if_persistent();
  void try_admission();
  Status start_worker();
  void apply_worker_limits() const;
  Task<> stop_worker();
  Async<> remove();
  Status write_ledger() const;
  /// Has a new report sent to the coordinator, and wakes whatever waits on the reservation.
  void note_change();
  void log_error(const Error& error) const;

  NodeContext context_;
  LedgerEntry entry_;
  AdmissionCheck check_admission_;
  JobDirectories directories_;
  /// Its revision is 0 until the coordinator has been heard.
  DesiredState desired_;
  NodeReport report_;
  /// The worker's latest trace, until the coordinator has it.
  std::optional<PackedTrace> trace_;
  bool report_due_ = true;
  /// The coordinator knows that the buffer is gone from here.
  bool removal_reported_ = false;
  bool suspended_ = false;
  /// The job was failed at its start for want of a coordinator, and has nothing to drain.
  bool abandoned_ = false;
  /// When the worker was last started, up to four times, which is the limit for one minute.
  std::vector<Instant> recent_starts_;
  Instant created_at_;
  /// When the coordinator last answered a long poll.
  Instant last_heard_;
  Instant ended_at_;
  Signal changed_;
};

}  // namespace cistern::node
