// Makes room in a cache: turns the bytes that one shard's files have had longest back into unstaged
// extents. Only files that have a source take part, so nothing is evicted that was not written
// back.
#pragma once

#include <deque>

#include "bbd/worker/cache/lazy/protocol.hpp"
#include "bbd/worker/metadata/shard.hpp"

namespace cistern::lazy {

/// The unit in which bytes come and go: an aligned stretch of a file.
struct Chunk {
  InodeId inode{};
  uint64_t offset = 0;

  auto operator<=>(const Chunk&) const = default;
};

class Evictor {
 public:
  Evictor(metadata::Shard& shard, Service& service, uint64_t chunk_bytes, uint64_t capacity_bytes);

  /// Comes after the shard's own.
  void recover();
  /// For bytes that have come in, and for a file that has been written back.
  void note(Chunk chunk);
  void note_whole(InodeId inode);

  /// While it lives, nothing of the file is evicted.
  metadata::Shard::Pin pin(InodeId inode);

 private:
  Async<uint64_t> evict(const Evict& request);
  /// What could be evicted of it.
  [[nodiscard]] std::vector<metadata::Mapping> stored_in(Chunk chunk) const;

  metadata::Shard& shard_;
  uint64_t chunk_bytes_;
  /// How much one request evicts.
  uint64_t step_bytes_;
  /// The oldest first. Some are gone, or here twice.
  std::deque<Chunk> chunks_;
  size_t prune_at_ = 0;
  std::map<InodeId, std::weak_ptr<InodeId>> pins_;
};

/// True if some bytes were freed.
Task<bool> evict_everywhere(fabric::Rpc& rpc);

}  // namespace cistern::lazy
