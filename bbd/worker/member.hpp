// Runs one member of a buffer. A *member* is one shard and one store, with a fixed NodeId.
//
// The Engine does the storage work, and Member takes it through the buffer's life cycle. It is
// given each desired state from the coordinator, and starts whatever that calls for: joining an
// epoch, quiescing at the job's end and, on the leader, the stage-in and the drain. Its report
// tells the coordinator how far it has got.
#pragma once

#include "bbd/worker/engine.hpp"

namespace cistern::worker {

/// From the leader to every member after a successful drain: send bbd a report with the final
/// usage, since the worker may be ended before its next one. The reply means that bbd has it.
struct ReportNow {
  static constexpr std::string_view kName = "worker.report";
  using Reply = Done;
};

/// What a Member needs from the process that runs it. Worker implements it, and so does the
/// simulator. All the members in one process share one host.
class MemberHost {
 public:
  virtual ~MemberHost() = default;

  /// Opens a new endpoint on the fabric, with an address of its own.
  virtual Result<std::unique_ptr<fabric::Transport>> open_transport() = 0;
  /// Starts serving the job from `engine`: the mount, libckpt and the FileServer. Called once, when
  /// the worker's own member joins its first epoch.
  virtual Status open_to_job(Engine& engine) = 0;
  /// Closes the job's mounts on this node. Called once, at the job's end, before the engine
  /// quiesces.
  virtual Task<> close_to_job() = 0;
  /// Has the warnings of `outcome` written to the job's output. Those of a stage-in or a drain do
  /// not need this, since they travel in the member's report.
  virtual Task<> warn_owner(const Outcome& outcome) = 0;
  /// Makes the job's datasets and persistent buffers ready, before the job starts. Only the leader
  /// calls it.
  virtual Task<Outcome> stage_volumes_in() { co_return Outcome{}; }
  /// Runs the stage_out directives of the job's persistent buffers. Only the leader calls it.
  virtual Task<Outcome> stage_volumes_out(Location /*redirect*/) { co_return Outcome{}; }
  /// Asks the coordinator for a slice of the site's staging rate or, unless `wants_bytes`, only for
  /// the job's share of the streams. Only the leader calls it.
  virtual Async<StagingGrant> request_staging_grant(bool /*wants_bytes*/) {
    co_return fail(ENOTCONN);
  }

  /// Has a report sent at once, for a change that the coordinator may be waiting for.
  virtual void note_milestone() = 0;
  /// Has a report sent within 1 s, for a change in the figures alone.
  virtual void note_progress() = 0;
  /// Sends a report, and returns once bbd has it.
  virtual Async<> report_now() = 0;
};

/// All that is needed to start a Member.
struct MemberSetup {
  MemberHost& host;
  store::Device device;
  stage::Backing backing;
  Assignment assignment;
  /// Where the job sees the buffer.
  std::string mount_point;
  store::RecoveryMode recovery_mode = store::RecoveryMode::kFresh;
  /// Identifies this boot of the machine. A change tells the coordinator that what the member had
  /// not synced may be lost.
  uint64_t boot = 0;
  /// Limits the rate at which the member sends data over the fabric.
  std::optional<uint64_t> bytes_per_second{};
  ScrubConfig scrub{.interval_seconds = 0};
};

/// HostedMembers owns one for the worker's own member, and one for each promoted replica.
class Member {
 public:
  /// Opens a fabric endpoint and recovers the engine, and blocks meanwhile. A failure to start
  /// shows in report().
  explicit Member(MemberSetup setup);

  /// Starts whatever `desired` calls for that has not been started yet, so it may be called again
  /// with the same state. Does nothing until the membership has this member's address, or if the
  /// member has failed.
  void converge_to(const DesiredState& desired);
  [[nodiscard]] WorkerReport report() const;
  /// Returns null if the member could not start, or could not join an epoch.
  Engine* engine() { return report_.failure.empty() ? engine_.get() : nullptr; }

 private:
  Status open();
  Status join(const Membership& membership);
  Async<> report_now(const ReportNow& request);
  /// At the job's end on this node, syncs all that the job wrote and reports that it has.
  Task<> quiesce();
  /// Runs `attempt`, and runs it again each time it fails while the epoch changes. Calls to a
  /// worker fail when that is replaced, and such a failure should not reach the job's user.
  Task<Outcome> retry_across_epochs(std::function<Task<Outcome>()> attempt);
  /// One attempt at the stage-in: the job's own buffer, and then its volumes.
  Task<Outcome> stage_all_in();
  /// One attempt at the drain, in the same order.
  Task<Outcome> drain_all(const Location& redirect);
  /// Runs the stage-in, and reports its outcome.
  Task<> stage_in();
  /// Runs the coordinator's drain number `attempt`, and reports its outcome.
  Task<> drain(uint32_t attempt, Location redirect);
  /// Reports that the member has failed. It ignores the desired state from then on.
  void give_up(const Error& error);
  [[nodiscard]] bool is_promoted() const {
    return setup_.recovery_mode == store::RecoveryMode::kFailover;
  }

  MemberSetup setup_;
  MemberHost& host_;
  std::unique_ptr<fabric::Transport> transport_;
  std::unique_ptr<Engine> engine_;
  /// True once the stage-in has been started.
  bool staging_in_ = false;
  /// True once quiesce() has been started.
  bool quiescing_ = false;
  /// The number of the last drain that was started.
  uint32_t drain_attempt_ = 0;
  WorkerReport report_;
};

}  // namespace cistern::worker
