// Wires together all that a member runs to read files from their sources on backing storage. It
// serves three purposes:
//
// - mode=lazy: the job starts once the names are in the buffer. A file's bytes are *unstaged*, that
//   is, only in its source, until a reader or the prefetcher has them loaded.
// - type=cache: bytes are loaded on demand too, but may be evicted again, and the job's changes are
//   written back to the cached directory.
// - Any stage-in: bytes that the buffer has lost are read from their source again.
#pragma once

#include "bbd/worker/cache/lazy/bindings.hpp"
#include "bbd/worker/cache/lazy/prefetcher.hpp"
#include "bbd/worker/cache/lazy/write_back.hpp"

namespace cistern::lazy {

/// Each member's worker::JobStaging owns one.
class Lazy {
 public:
  Lazy(const stage::Context& staging, fabric::Rpc& rpc, metadata::Shard& shard,
       client::Stores& stores, const Assignment& assignment);

  /// Rebuilds the eviction queue. Call it after the shard has recovered.
  void recover() { fetcher_.evictor().recover(); }
  /// Makes the bytes on lost members unstaged again. Call it each time the member enters an epoch.
  void join() { fetcher_.note_lost_nodes(); }
  /// Starts the background work: prefetching for mode=lazy, or write-back for a cache. Call it when
  /// the job runs. Further calls do nothing.
  void follow_job();
  /// Stops the prefetching.
  void note_job_end() { prefetcher_.stop(); }
  /// How many bytes this member has read from sources.
  [[nodiscard]] uint64_t bytes_read() const { return loader_.bytes_read(); }

  // For the leader alone.

  /// ENOSPC if the unstaged bytes of a lazy stage-in cannot all fit in the buffer. A cache always
  /// passes. Call it once the names have been staged in.
  Async<> check_room();
  /// Writes a cache back, under `redirect` if that is not empty. The outcome also warns of the
  /// sources that could not be read. Call it when the job has ended.
  Task<Outcome> finish(const Location& redirect);

 private:
  /// Evicts from a full cache, after a write-back if need be. Returns true if it made progress.
  Task<bool> make_room();

  fabric::Rpc& rpc_;
  client::Stores& stores_;
  const Plan& plan_;
  Loader loader_;
  Fetcher fetcher_;
  Bindings bindings_;
  Prefetcher prefetcher_;
  /// Null except on the leader of a cache.
  std::unique_ptr<WriteBack> write_back_;
};

}  // namespace cistern::lazy
