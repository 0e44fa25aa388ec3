// All that a worker runs to read files from their sources, wired together: for mode=lazy and
// type=cache, and for staged-in bytes that the buffer has lost.
#pragma once

#include "bbd/worker/cache/lazy/bindings.hpp"
#include "bbd/worker/cache/lazy/prefetcher.hpp"
#include "bbd/worker/cache/lazy/write_back.hpp"

namespace cistern::lazy {

class Lazy {
 public:
  Lazy(const stage::Context& staging, fabric::Rpc& rpc, metadata::Shard& shard,
       client::Stores& stores, const Assignment& assignment);

  /// Comes after the shard's own.
  void recover() { fetcher_.evictor().recover(); }
  /// Comes with each new epoch.
  void join() { fetcher_.note_lost_nodes(); }
  /// For as long as the job runs.
  void follow_job();
  void note_job_end() { prefetcher_.stop(); }
  [[nodiscard]] uint64_t bytes_read() const { return loader_.bytes_read(); }

  // For the leader alone.

  /// Once the names are there: ENOSPC if a lazy stage-in cannot fit.
  Async<> check_room();
  /// Writes a cache back, and tells which sources could not be read.
  Task<Outcome> finish(const Location& redirect);

 private:
  Task<bool> make_room();

  fabric::Rpc& rpc_;
  client::Stores& stores_;
  const Plan& plan_;
  Loader loader_;
  Fetcher fetcher_;
  Bindings bindings_;
  Prefetcher prefetcher_;
  /// On the leader of a cache.
  std::unique_ptr<WriteBack> write_back_;
};

}  // namespace cistern::lazy
