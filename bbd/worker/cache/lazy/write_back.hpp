// The leader's side of type=cache: keeps the cached directory on backing storage up to date, by
// running write-back passes (see pass.hpp).
//
// A pass runs when the job has changed something, which is checked every 2 s, or less often in a
// large cache. Passes also run when a member finds the cache full, and at the job's end. Draining
// for when=closed is separate, and is in bbd/worker/writeback/.
#pragma once

#include "bbd/worker/cache/lazy/pass.hpp"
#include "common/runtime/log.hpp"

namespace cistern::lazy {

/// The leader's Lazy owns one. It serves the WriteBackNow request.
class WriteBack {
 public:
  WriteBack(const stage::Context& staging, fabric::Rpc& rpc, Location directory);

  /// Starts the periodic passes. Call it when the job runs. Further calls do nothing.
  void start();
  /// Stops the periodic passes, and writes back all that is left. Call it when the job has ended.
  /// If `redirect` is not empty, it only copies what has changed, to paths under that directory.
  Task<Outcome> finish(const Location& redirect);

 private:
  Async<bool> write_back_now(const WriteBackNow& request);
  Task<> work();
  Task<PassReport> run(PassOptions options);

  const stage::Context& staging_;
  fabric::Rpc& rpc_;
  Location directory_;
  /// Held during a pass, so that passes do not overlap.
  Semaphore lock_;
  /// How many times WriteBackNow has started passes.
  uint64_t urgent_runs_ = 0;
  /// Whether the last of those runs made progress.
  bool urgent_run_progressed_ = false;
  bool started_ = false;
  bool ended_ = false;
  Signal ending_;
  /// The passes' warnings so far, which finish() returns for the job's output.
  Outcome notices_;
  log::Recurring failed_;
};

}  // namespace cistern::lazy
