// Makes room in a cache, by turning stored bytes of one shard's files back into unstaged extents.
// The chunks that have been evictable for longest go first. Only files that have a source in the
// cached directory take part, so nothing is evicted that has not been written back.
#pragma once

#include <deque>

#include "bbd/worker/cache/lazy/protocol.hpp"
#include "bbd/worker/metadata/shard.hpp"

namespace cistern::lazy {

/// An aligned range of a file, Fetcher::chunk_bytes() long. Bytes are loaded and evicted in chunks.
struct Chunk {
  InodeId inode{};
  uint64_t offset = 0;

  auto operator<=>(const Chunk&) const = default;
};

/// Each member's Fetcher owns one. It serves the Evict request.
class Evictor {
 public:
  Evictor(metadata::Shard& shard, Service& service, uint64_t chunk_bytes, uint64_t capacity_bytes);

  /// Queues the chunks of all files that have a source. Call it after the shard has recovered.
  void recover();
  /// Queues a chunk for eviction, if it has evictable bytes. Call it after loading the chunk.
  void note_chunk(Chunk chunk);
  /// Queues all of a file's stored chunks. Call it once the file has been written back.
  void note_file(InodeId inode);

  /// Keeps all of a file's bytes from being evicted for as long as the result exists.
  metadata::Shard::Pin pin(InodeId inode);

 private:
  Async<uint64_t> evict(const Evict& request);
  /// Returns the chunk's mappings that could be evicted.
  [[nodiscard]] std::vector<metadata::Mapping> stored_in(Chunk chunk) const;

  metadata::Shard& shard_;
  uint64_t chunk_bytes_;
  /// How many bytes one request aims to evict.
  uint64_t step_bytes_;
  /// The eviction queue, oldest first. It may have duplicates, and chunks with nothing to evict.
  std::deque<Chunk> chunks_;
  /// The length at which the queue is next cleared of such entries.
  size_t prune_at_ = 0;
  std::map<InodeId, std::weak_ptr<InodeId>> pins_;
};

/// Sends Evict to every shard, and then reclaims the space that stripes keep. Returns true if some
/// bytes were freed.
Task<bool> evict_everywhere(fabric::Rpc& rpc);

}  // namespace cistern::lazy
