// Loads the unstaged bytes of one shard's files while the job runs, for mode=lazy.
//
// It goes through the files in the order of their sources' paths, and gives the loads to the
// workers in rotation. At most 16 of its loads are under way at once, so a load that a reader waits
// for overtakes all the rest.
#pragma once

#include "bbd/worker/cache/lazy/fetcher.hpp"

namespace cistern::lazy {

/// Each member's Lazy owns one.
class Prefetcher {
 public:
  Prefetcher(Clock& clock, fabric::Rpc& rpc, metadata::Shard& shard, Fetcher& fetcher,
             Loader& loader);

  /// Starts the loading. Further calls do nothing.
  void start();
  /// Starts no more loads. It does not wait for those under way.
  void stop();

 private:
  /// Repeats load_all() until is_done(), with pauses that grow from 1 s to 60 s.
  Task<> work();
  Task<> load_all();
  Task<> send(std::vector<Chunk> chunks, uint64_t bytes);
  Task<> load(std::vector<Chunk> chunks, Semaphore::Permit permit);
  /// True if each file is either loaded or has a source that could not be read.
  [[nodiscard]] bool is_done() const;
  /// Returns the next batch of files whose sources' paths sort after `path`, and advances `path` to
  /// the last of them.
  std::vector<InodeId> next_files(std::string& path) const;

  fabric::Rpc& rpc_;
  metadata::Shard& shard_;
  Fetcher& fetcher_;
  Loader& loader_;
  Semaphore permits_;
  Gate loads_;
  Signal stopping_;
  bool started_ = false;
  bool stopped_ = false;
  /// True if this round should end early, because the buffer is full or a worker does not answer.
  bool stalled_ = false;
  uint32_t next_worker_;
};

}  // namespace cistern::lazy
