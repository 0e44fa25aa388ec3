// A worker's life: it follows the orders that its bbd passes on, and reports what it has done.
#pragma once

#include "bbd/fuse/session.hpp"
#include "bbd/runtime/server.hpp"
#include "bbd/worker/engine.hpp"
#include "bbd/worker/launch.hpp"
#include "common/control/client.hpp"

namespace cistern::worker {

/// From the leader to every worker after a drain, since they may be ended before their next report.
struct ReportNow {
  static constexpr std::string_view kName = "worker.report";
  using Reply = Done;
};

/// Lives until bbd ends the process.
class Worker {
 public:
  Worker(Loop& loop, Launch launch);

  /// A failure to start is reported to bbd too.
  void start();

 private:
  Status open_engine();
  Status open_to_job();

  Task<> listen();
  Task<> obey();
  void lead(const Orders& orders);
  Task<> report();
  Async<> report_now(const ReportNow& request);
  Task<> quiesce();
  Task<> stage_in();
  Task<> drain(uint32_t attempt, std::string redirect);
  Task<> tell_owner(const Outcome& outcome);

  void give_up(const Error& error);
  /// A milestone is reported at once, and progress at most once a second.
  void note_milestone();
  void note_progress();

  Loop& loop_;
  Launch launch_;
  Client bbd_;
  Pool& device_pool_;
  Pool& backing_pool_;
  std::unique_ptr<store::Disk> disk_;
  std::unique_ptr<stage::Tree> backing_;
  std::unique_ptr<fabric::Transport> transport_;
  std::unique_ptr<Engine> engine_;
  std::unique_ptr<fuse::Session> mount_;
  Service applications_;
  std::unique_ptr<Server> server_;

  Orders orders_;
  Signal ordered_;
  Epoch epoch_{};
  bool staging_in_ = false;
  uint32_t drain_attempt_ = 0;
  WorkerReport report_;
  bool milestone_ = true;
  bool progress_ = false;
  Signal changed_;
  /// Keeps reports in order.
  Semaphore reporter_;
};

}  // namespace cistern::worker
