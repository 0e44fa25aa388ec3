// One buffer on one node: keeps its worker running and its mount in place for as long as the
// coordinator's orders want them, and then removes every trace.
#pragma once

#include <memory>

#include "bbd/node/cores.hpp"
#include "bbd/node/job_directories.hpp"
#include "common/async/pool.hpp"
#include "common/async/sync.hpp"
#include "common/control/client.hpp"

namespace cistern::node {

/// What the ledger keeps of a reservation, which is all that a restarted bbd needs.
struct LedgerEntry {
  Assignment assignment;
  CoreSplit cores;
  /// Why the node cannot have the buffer.
  std::string refusal;
  /// Room has been found. Until then nothing is reserved.
  bool admitted = false;
  ProcessId worker;
  bool ended = false;
  /// Another job has begun since.
  bool giving_way = false;
};

struct NodeContext {
  Clock& clock;
  Pool& pool;
  const Client& coordinator;
  const Config& config;
};

std::string ledger_directory(const Config& config);

class Reservation : public std::enable_shared_from_this<Reservation> {
 public:
  /// Answers as check_room does.
  using AdmissionCheck = std::function<Status(const Assignment&)>;

  /// See JobDirectories for `root_is_taken`.
  Reservation(const NodeContext& context, LedgerEntry entry, AdmissionCheck check_admission,
              std::function<bool()> root_is_taken);
  /// From here on its own tasks keep it alive, until nothing of the buffer is left.
  void start();

  [[nodiscard]] const LedgerEntry& entry() const { return entry_; }
  [[nodiscard]] uint64_t reserved_bytes() const;
  [[nodiscard]] uint64_t used_bytes() const;
  /// Its job has it here, or is about to.
  [[nodiscard]] bool is_open() const { return !entry_.ended && !report_.gone; }
  /// It is gone, and no task of the job is likely to come and ask why.
  [[nodiscard]] bool can_be_forgotten() const;

  /// Each of these three is one long poll. The first fails if the coordinator stays away.
  Async<bool> await_start();
  Task<bool> await_drain();
  Task<DesiredState> await_desired_state(const AwaitDesiredState& seen);

  [[nodiscard]] Result<TaskSetup> attach() const;
  /// The job is over on this node.
  void end();
  /// Another job begins here. If this one is over, its drain takes what that leaves.
  void give_way();
  void note_failing_device();
  void hear_from_worker(const ReportWorker& news);
  /// Stops the worker for good, and keeps the data.
  Task<> suspend();

 private:
  Task<> follow_desired_state(std::shared_ptr<Reservation> self);
  Task<> send_reports(std::shared_ptr<Reservation> self);
  Task<> supervise(std::shared_ptr<Reservation> self);

  /// The buffer goes on without this node.
  [[nodiscard]] bool is_dropped() const;
  void forgive_in_time();
  void seek_admission();
  Status start_worker();
  void restrain_worker() const;
  Task<> stop_worker();
  Async<> remove();
  Status write_ledger() const;
  void note_change();
  void complain(const Error& error) const;

  NodeContext context_;
  LedgerEntry entry_;
  AdmissionCheck check_admission_;
  JobDirectories directories_;
  /// Revision 0 until the coordinator has been heard.
  DesiredState desired_;
  NodeReport report_;
  /// The worker's latest, until the coordinator has it.
  std::optional<PackedTrace> trace_;
  bool report_due_ = true;
  /// The coordinator knows that the buffer is gone from here.
  bool signed_off_ = false;
  bool suspended_ = false;
  /// The job was failed at its start for want of a coordinator, and has nothing to drain.
  bool abandoned_ = false;
  std::vector<Instant> recent_starts_;
  Instant taken_up_;
  Instant last_heard_;
  Instant ended_at_;
  Signal changed_;
};

}  // namespace cistern::node
