// One member of a buffer, as a worker plays it: follows the orders, and says what it has done.
#pragma once

#include "bbd/worker/engine.hpp"

namespace cistern::worker {

/// From the leader to every member after a drain, since they may be ended before their next report.
struct ReportNow {
  static constexpr std::string_view kName = "worker.report";
  using Reply = Done;
};

/// What a worker's process does for its seats.
class MemberHost {
 public:
  virtual ~MemberHost() = default;

  virtual Result<std::unique_ptr<fabric::Transport>> open_transport() = 0;
  virtual Status open_to_job(Engine& engine) = 0;
  virtual Task<> close_to_job() = 0;
  /// Has warnings put in the job's output. Those of a stage-in or a drain get there by themselves.
  virtual Task<> tell_owner(const Outcome& news) = 0;
  /// For the leader: what the job's datasets and persistent buffers need at its start and end.
  virtual Task<Outcome> stage_volumes_in() { co_return Outcome{}; }
  virtual Task<Outcome> stage_volumes_out(Location /*redirect*/) { co_return Outcome{}; }
  /// For the leader too. See RequestStagingGrant.
  virtual Async<StagingGrant> request_staging_grant(bool /*wants_bytes*/) {
    co_return fail(ENOTCONN);
  }

  /// A milestone is reported at once, and progress at leisure.
  virtual void note_milestone() = 0;
  virtual void note_progress() = 0;
  virtual Async<> report_now() = 0;
};

struct MemberSetup {
  MemberHost& host;
  store::Device device;
  stage::Backing backing;
  Assignment assignment;
  std::string mount_point;
  store::RecoveryMode recovery_mode = store::RecoveryMode::kFresh;
  /// Differs after a reboot.
  uint64_t boot = 0;
  std::optional<uint64_t> bytes_per_second{};
  ScrubConfig scrub{.interval_seconds = 0};
};

class Member {
 public:
  /// Blocks while it recovers. A failure to start is in its report.
  explicit Member(MemberSetup setup);

  void converge_to(const DesiredState& desired);
  [[nodiscard]] WorkerReport report() const;
  /// Null if it did not start.
  Engine* engine() { return report_.failure.empty() ? engine_.get() : nullptr; }

 private:
  Status open();
  Status join(const Membership& membership);
  Async<> report_now(const ReportNow& request);
  Task<> quiesce();
  Task<Outcome> outlast_restarts(std::function<Task<Outcome>()> attempt);
  Task<Outcome> stage_all_in();
  Task<Outcome> drain_all(const Location& redirect);
  Task<> stage_in();
  Task<> drain(uint32_t attempt, Location redirect);
  void give_up(const Error& error);
  [[nodiscard]] bool is_promoted() const {
    return setup_.recovery_mode == store::RecoveryMode::kFailover;
  }

  MemberSetup setup_;
  MemberHost& host_;
  std::unique_ptr<fabric::Transport> transport_;
  std::unique_ptr<Engine> engine_;
  bool staging_in_ = false;
  bool quiescing_ = false;
  uint32_t drain_attempt_ = 0;
  WorkerReport report_;
};

}  // namespace cistern::worker
