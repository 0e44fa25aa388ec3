// Runs the transfers that applications on this node start with ckpt_stage_in and ckpt_stage_out,
// and those by which a restore fetches a version from S3.
//
// A stage-out is recorded in the buffer until it has succeeded, or its application has been told
// that it failed. When the job ends, the leader runs whatever is still recorded. So a stage-out
// that nobody waits for is as safe as a stage_out directive.
#pragma once

#include <map>

#include "bbd/worker/report/meter.hpp"
#include "common/async/sync.hpp"
#include "common/control/checkpoint_protocol.hpp"
#include "common/control/service.hpp"
#include "stage/copy/transfer.hpp"

namespace cistern::worker {

/// Each member's JobStaging owns one.
class Transfers {
 public:
  Transfers(const stage::Context& staging, NodeId self);

  /// Adds the handlers of StartTransfer and AwaitTransfer. `meter` is told of the applications'
  /// waits, and may be null.
  void serve(Service& applications, report::Meter* meter);
  /// Refuses new transfers, and returns when those under way have ended.
  Task<> close();
  /// Runs the stage-outs that any node has left recorded. Only for the leader, in the drain. If
  /// `redirect` is not empty, the files go under that directory.
  Task<Outcome> finish(const Location& redirect);

 private:
  using Warnings = std::vector<std::string>;

  Async<uint64_t> start(const StartTransfer& request);
  Async<std::optional<Warnings>> await(const AwaitTransfer& request);
  Task<> run(uint64_t id, Staging staging);
  /// Records a stage-out in the buffer, at record_path().
  Async<> record(uint64_t id, const Staging& staging);
  /// Runs the stage-out that is recorded at `path`, and removes the record if that succeeds.
  Task<Outcome> run_recorded(const Location& path, const Location& redirect);
  [[nodiscard]] Location record_path(uint64_t id) const;

  const stage::Context& staging_;
  NodeId self_;
  report::Meter* meter_ = nullptr;
  /// The id of this process's first transfer. It is the wall-clock time, so that no id of an
  /// earlier process is used again.
  uint64_t first_id_;
  uint64_t next_id_;
  bool closed_ = false;
  /// The outcome of each transfer by id, or nothing while it runs. An entry stays until the
  /// application collects it, except that a success without warnings is erased at once.
  std::map<uint64_t, std::optional<Result<Warnings>>> outcomes_;
  Signal ended_;
  Gate running_;
  /// Limits how many transfers run at once.
  Semaphore permits_;
};

}  // namespace cistern::worker
