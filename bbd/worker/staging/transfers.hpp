// The transfers that applications on this node start through libckpt.
//
// A stage-out is recorded in the buffer until it has succeeded, or its application has been told
// that it failed. The leader runs what is still recorded when the job ends, so a stage-out that
// nobody waits for is as safe as a directive.
#pragma once

#include <map>

#include "bbd/worker/report/meter.hpp"
#include "common/async/sync.hpp"
#include "common/control/checkpoint_protocol.hpp"
#include "common/control/service.hpp"
#include "stage/copy/transfer.hpp"

namespace cistern::worker {

class Transfers {
 public:
  Transfers(const stage::Context& staging, NodeId self);

  /// `meter` may be null.
  void serve(Service& applications, report::Meter* meter);
  /// Refuses new transfers, and returns when those that run have ended.
  Task<> close();
  /// For the leader: carries out every node's recorded stage-outs. See DesiredState for `redirect`.
  Task<Outcome> finish(const Location& redirect);

 private:
  using Warnings = std::vector<std::string>;

  Async<uint64_t> start(const StartTransfer& request);
  Async<std::optional<Warnings>> await(const AwaitTransfer& request);
  Task<> run(uint64_t id, Staging staging);
  Async<> record(uint64_t id, const Staging& staging);
  Task<Outcome> run_recorded(const Location& path, const Location& redirect);
  [[nodiscard]] Location record_path(uint64_t id) const;

  const stage::Context& staging_;
  NodeId self_;
  report::Meter* meter_ = nullptr;
  /// Ids are times, so that none is another process's.
  uint64_t first_id_;
  uint64_t next_id_;
  bool closed_ = false;
  /// Empty while it runs. One that succeeded with nothing to tell is forgotten at once.
  std::map<uint64_t, std::optional<Result<Warnings>>> outcomes_;
  Signal ended_;
  Gate running_;
  Semaphore permits_;
};

}  // namespace cistern::worker
