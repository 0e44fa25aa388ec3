// The leader's side of type=cache: has the directory follow the cache, in passes.
#pragma once

#include "bbd/worker/cache/lazy/pass.hpp"
#include "common/runtime/log.hpp"

namespace cistern::lazy {

class WriteBack {
 public:
  WriteBack(const stage::Context& staging, fabric::Rpc& rpc, Location directory);

  /// For when the job runs. Saying so again changes nothing.
  void follow();
  /// For when it has ended. Under a redirection it only copies what has changed.
  Task<Outcome> finish(const Location& redirect);

 private:
  Async<bool> hurry(const WriteBackNow& request);
  Task<> work();
  Task<PassReport> run(PassOptions options);

  const stage::Context& staging_;
  fabric::Rpc& rpc_;
  Location directory_;
  /// Passes do not overlap.
  Semaphore lock_;
  uint64_t hurries_ = 0;
  bool hurry_helped_ = false;
  bool following_ = false;
  bool ended_ = false;
  Signal ending_;
  /// For the job's output, at its end.
  Outcome notices_;
  log::Recurring failed_;
};

}  // namespace cistern::lazy
