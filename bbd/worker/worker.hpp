// A worker's process: gives its seats the real devices, fabric and mount, and talks to its bbd.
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

/// Lives until bbd ends the process.
class Worker final : private MemberHost {
 public:
  Worker(Loop& loop, Launch launch);

  /// A failure to start is reported to bbd too.
  void start();

 private:
  Result<std::unique_ptr<fabric::Transport>> open_transport() override;
  Status open_to_job(Engine& engine) override;
  Task<> close_to_job() override;
  Task<> tell_owner(const Outcome& news) override;
  Task<Outcome> stage_volumes_in() override { return volumes_->stage_in(); }
  Task<Outcome> stage_volumes_out(Location redirect) override;
  Async<StagingGrant> request_staging_grant(bool wants_bytes) override;
  void note_milestone() override;
  void note_progress() override;
  Async<> report_now() override { return send_report(true); }

  Status start_members();
  /// From any thread.
  void warn_later(const std::string& warning);
  Task<> listen();
  Task<> learn_aliases();
  Task<> report();
  /// An urgent one has a trace, however lately the last had.
  Async<> send_report(bool urgent);

  Loop& loop_;
  Launch launch_;
  Client bbd_;
  report::Recorder recorder_;
  Pool& device_pool_;
  Pool& backing_pool_;
  std::unique_ptr<store::Disk> disk_;
  std::unique_ptr<stage::BackingFileSystem> backing_;
  std::unique_ptr<stage::ObjectStore> objects_;
  checkpoint::ObjectStoreProxy object_store_proxy_;
  std::unique_ptr<HostedMembers> members_;
  std::unique_ptr<Volumes> volumes_;
  /// Why there are none.
  std::string failure_;
  std::unique_ptr<fuse::Session> mount_;
  Service applications_;
  std::unique_ptr<Server> server_;
  std::unique_ptr<FileServer> file_server_;

  /// For the next reports.
  Outcome news_;
  std::vector<Alias> aliases_;
  FabricUse fabric_;
  bool milestone_ = true;
  bool progress_ = false;
  Signal changed_;
  /// Keeps reports in order.
  Semaphore reporter_;
};

}  // namespace cistern::worker
