// The top-level object of bb-worker, the process that bbd starts for each buffer on its node.
//
// Worker connects the members that it runs (failover.hpp) to the real devices, fabric, FUSE mount
// and backing storage. It also talks to bbd, and so indirectly to the coordinator: one task
// long-polls for the desired state, and another sends reports.
#pragma once

#include "bbd/worker/checkpoint/object_store_proxy.hpp"
#include "bbd/worker/failover.hpp"
#include "bbd/worker/file_server.hpp"
#include "bbd/worker/fuse/session.hpp"
#include "bbd/worker/launch.hpp"
#include "bbd/worker/report/recorder.hpp"
#include "bbd/worker/volumes/volumes.hpp"
#include "common/control/client.hpp"
#include "common/runtime/server.hpp"

namespace cistern::worker {

/// main.cpp makes the one instance, which lives until bbd ends the process.
class Worker final : private MemberHost {
 public:
  Worker(Loop& loop, Launch launch);

  /// Starts the worker's own member and the two tasks. Call it once, on the loop. A failure to
  /// start is logged, and reported to bbd.
  void start();

 private:
  // MemberHost, which member.hpp describes.
  Result<std::unique_ptr<fabric::Transport>> open_transport() override;
  Status open_to_job(Engine& engine) override;
  Task<> close_to_job() override;
  Task<> warn_owner(const Outcome& outcome) override;
  Task<Outcome> stage_volumes_in() override { return volumes_->stage_in(); }
  Task<Outcome> stage_volumes_out(Location redirect) override;
  Async<StagingGrant> request_staging_grant(bool wants_bytes) override;
  void note_milestone() override;
  void note_progress() override;
  Async<> report_now() override { return send_report(true); }

  /// Opens the devices, the worker's own member and the job's volumes.
  Status start_members();
  /// Has a warning written to the job's output. May be called from any thread.
  void warn_later(const std::string& warning);
  /// Long-polls bbd for the desired state, for ever, and passes each one on.
  Task<> poll_desired_state();
  /// On the leader's node, resolves the symbolic links in the plan's paths: see
  /// staging/aliases.hpp.
  Task<> resolve_aliases();
  /// Sends reports for ever: at once after a milestone, and within 1 s after progress.
  Task<> send_reports();
  /// Sends one report. An `urgent` one carries the I/O trace, however recently that was last sent.
  Async<> send_report(bool urgent);

  Loop& loop_;
  Launch launch_;
  Client bbd_;
  report::Recorder recorder_;
  ThreadPool& lanes_;
  ThreadPool& backing_pool_;
  std::unique_ptr<store::Disk> disk_;
  std::unique_ptr<stage::BackingFileSystem> backing_;
  /// S3, as backing storage.
  std::unique_ptr<stage::ObjectStore> objects_;
  checkpoint::ObjectStoreProxy object_store_proxy_;
  std::unique_ptr<HostedMembers> members_;
  /// Null if the worker's own member could not start.
  std::unique_ptr<Volumes> volumes_;
  /// Why start_members() failed, or empty if it did not.
  std::string failure_;
  std::unique_ptr<fuse::Session> mount_;
  /// The handlers of libckpt's requests, which `server_` serves.
  Service applications_;
  std::unique_ptr<Server> server_;
  std::unique_ptr<FileServer> file_server_;

  /// The warnings for the job's output so far. Every report repeats them, as it does the aliases
  /// and the use of the fabric.
  Outcome for_owner_;
  std::vector<Alias> aliases_;
  FabricUse fabric_;
  /// Whether there has been a milestone, or progress, since the last report.
  bool milestone_ = true;
  bool progress_ = false;
  /// Wakes the task that sends reports.
  Signal changed_;
  /// Held while a report is made and sent, so that reports arrive in order.
  Semaphore report_lock_;
};

}  // namespace cistern::worker
