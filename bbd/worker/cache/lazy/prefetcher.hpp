// Stages in, behind the job, what one shard's lazy files still lack. Few of its loads are under way
// at once, so one that a reader waits for goes ahead of all the rest.
#pragma once

#include "bbd/worker/cache/lazy/fetcher.hpp"

namespace cistern::lazy {

class Prefetcher {
 public:
  Prefetcher(Clock& clock, fabric::Rpc& rpc, metadata::Shard& shard, Fetcher& fetcher,
             Loader& loader);

  /// Saying so again changes nothing.
  void start();
  void stop();

 private:
  Task<> work();
  Task<> load_all();
  Task<> send(std::vector<Chunk> chunks, uint64_t bytes);
  Task<> load(std::vector<Chunk> chunks, Semaphore::Permit lane);
  /// True if none is left that is worth another try.
  [[nodiscard]] bool is_done() const;
  /// The next of those whose source comes after `path`, which it moves on.
  std::vector<InodeId> next_files(std::string& path) const;

  fabric::Rpc& rpc_;
  metadata::Shard& shard_;
  Fetcher& fetcher_;
  Loader& loader_;
  Semaphore lanes_;
  Gate loads_;
  Signal stopping_;
  bool started_ = false;
  bool stopped_ = false;
  /// The buffer is full, or a worker is silent.
  bool hindered_ = false;
  uint32_t next_worker_;
};

}  // namespace cistern::lazy
