// Has the bytes of one shard's files loaded from their sources on backing storage: unstaged bytes,
// and stored bytes that the buffer has lost.
//
// Every node that wants such bytes asks the file's shard, so they are read from backing storage
// only once. The shard has the reader's own node load them, so that they are stored where they are
// needed. If the buffer is full, the reader takes them from the source without storing them.
#pragma once

#include <set>

#include "bbd/worker/cache/lazy/evictor.hpp"
#include "bbd/worker/cache/lazy/loader.hpp"

namespace cistern::lazy {

/// Each member's Lazy owns one. It serves Fetch, Refetch, NoteUnreadable, Detach, CountUnstaged
/// and ListFailures.
class Fetcher {
 public:
  Fetcher(Clock& clock, fabric::Rpc& rpc, metadata::Shard& shard, Loader& loader,
          uint64_t capacity_bytes);

  /// The length of a Chunk: from 64 KiB to 4 MiB, depending on the capacity.
  [[nodiscard]] uint64_t chunk_bytes() const { return chunk_bytes_; }
  Evictor& evictor() { return evictor_; }

  /// Returns the chunk that has the file's first unstaged byte in [begin, end), if there is one.
  [[nodiscard]] std::optional<Chunk> next_unstaged(InodeId inode, uint64_t begin,
                                                   uint64_t end) const;
  /// Has `worker` load the chunks' unstaged bytes, skipping chunks that are being loaded already.
  /// Call Loader::throttle() for the bytes first. The error is that of the Load request, or else of
  /// the last source that could not be read.
  Async<> load(std::span<const Chunk> chunks, NodeId worker);
  /// Turns unprotected extents on lost members back into unstaged ones, in files that have a
  /// source. Call it each time the member enters an epoch.
  void note_lost_nodes();
  /// True if a read of the file's source has failed since this process started.
  [[nodiscard]] bool has_failed(InodeId inode) const { return failed_.contains(inode); }

 private:
  Async<Fetch::Reply> fetch(const Fetch& request);
  Status note_unreadable(const NoteUnreadable& request);
  Async<Bytes> refetch(const Refetch& request);
  Async<bool> detach_paths(const Detach& request);
  Result<uint64_t> count_unstaged(const CountUnstaged& request);
  Result<std::vector<std::string>> list_failures(const ListFailures& request);

  /// Has `worker` load the unstaged bytes in [begin, end), and waits for any on their way.
  Async<> load_range(InodeId inode, uint64_t begin, uint64_t end, NodeId worker);
  /// Loads the file's unstaged bytes before `end`, making room if need be. The result keeps them
  /// from being evicted.
  Async<metadata::Shard::Pin> load_and_pin(InodeId inode, uint64_t end);
  Async<> reload(InodeId inode, const metadata::Source& source, const metadata::Mapping& lost);
  /// Stores the bytes that a Refetch has read, in place of the stored ones that could not be read.
  Task<> replace_stored(LoadItem read, Bytes bytes);
  [[nodiscard]] bool has_unstaged_bytes();
  /// Loads all of a file, and then drops its source.
  Async<> detach_file(InodeId inode);
  void read_ahead(Chunk wanted, NodeId worker);
  Task<> load_ahead(Chunk chunk, NodeId worker);
  [[nodiscard]] std::vector<LoadItem> unstaged_in(Chunk chunk) const;
  /// True if the file's source is no longer the one in `item`. For example, a cache's file gets
  /// another source when its rename is written back.
  [[nodiscard]] bool has_lost_source(const LoadItem& item) const;
  void note_failure(InodeId inode, const Error& error);

  Clock& clock_;
  fabric::Rpc& rpc_;
  metadata::Shard& shard_;
  Loader& loader_;
  uint64_t chunk_bytes_;
  Evictor evictor_;
  std::set<Chunk> loading_;
  Signal loaded_;
  /// The chunks that are being read ahead.
  std::set<Chunk> ahead_;
  /// Until this time, reads do not try to store their bytes. It is 1 s after the buffer was last
  /// found full.
  Instant bypass_until_{};
  /// How many calls of replace_stored() are under way.
  size_t replacing_ = 0;
  /// True if a check since the last loss of a member has found no file with unstaged bytes.
  bool complete_ = false;
  size_t lost_nodes_ = 0;
  /// The files whose sources could not be read.
  std::set<InodeId> failed_;
  /// The error messages for the first 10 of those files.
  std::vector<std::string> failures_;
};

}  // namespace cistern::lazy
