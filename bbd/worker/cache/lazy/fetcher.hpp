// Brings in the unstaged bytes of one shard's files, and those that the buffer has lost.
//
// Every node that wants a byte asks this one shard, so it leaves backing storage once. The reader's
// own node loads it, and so has it at hand.
#pragma once

#include <set>

#include "bbd/worker/cache/lazy/evictor.hpp"
#include "bbd/worker/cache/lazy/loader.hpp"

namespace cistern::lazy {

class Fetcher {
 public:
  Fetcher(Clock& clock, fabric::Rpc& rpc, metadata::Shard& shard, Loader& loader,
          uint64_t capacity_bytes);

  [[nodiscard]] uint64_t chunk_bytes() const { return chunk_bytes_; }
  Evictor& evictor() { return evictor_; }

  /// The first chunk from `begin` to `end` that has unstaged bytes.
  [[nodiscard]] std::optional<Chunk> next_unstaged(InodeId inode, uint64_t begin,
                                                   uint64_t end) const;
  /// Has `worker` load what is neither here nor on its way, and has been paid for. Its error is the
  /// last source's, if not the load's own.
  Async<> load(std::span<const Chunk> chunks, NodeId worker);
  /// For a new epoch: what lay on lost nodes, and is in a source too, becomes unstaged.
  void note_lost_nodes();
  /// Its source could not be read when that was last tried.
  [[nodiscard]] bool has_failed(InodeId inode) const { return failed_.contains(inode); }

 private:
  Async<std::optional<Bytes>> fetch(const Fetch& request);
  Async<Bytes> refetch(const Refetch& request);
  Async<bool> detach_paths(const Detach& request);
  Result<uint64_t> count_unstaged(const CountUnstaged& request);
  Result<std::vector<std::string>> list_failures(const ListFailures& request);

  Async<std::optional<Bytes>> serve(const Fetch& request);
  Async<> bring_in(InodeId inode, uint64_t begin, uint64_t end, NodeId worker);
  Async<metadata::Shard::Pin> bring_in_whole(InodeId inode, uint64_t end);
  Async<> reload(InodeId inode, const metadata::Source& source, const metadata::Mapping& lost);
  Task<> replace_stored(Want read, Bytes bytes);
  [[nodiscard]] bool lacks_bytes();
  Async<> detach_file(InodeId inode);
  void read_ahead(Chunk wanted, NodeId worker);
  Task<> load_ahead(Chunk chunk, NodeId worker);
  [[nodiscard]] std::vector<Want> wants_in(Chunk chunk) const;
  /// A cache's file gets another source when it has been moved there.
  [[nodiscard]] bool has_moved(const Want& want) const;
  void note_failure(InodeId inode, const Error& error);

  Clock& clock_;
  fabric::Rpc& rpc_;
  metadata::Shard& shard_;
  Loader& loader_;
  uint64_t chunk_bytes_;
  Evictor evictor_;
  std::set<Chunk> loading_;
  Signal loaded_;
  std::set<Chunk> ahead_;
  /// The buffer had no room a moment ago, so reads go past it until then.
  Instant full_until_{};
  size_t replacing_ = 0;
  /// No file has had unstaged bytes since the last node was lost.
  bool complete_ = false;
  size_t lost_nodes_ = 0;
  std::set<InodeId> failed_;
  std::vector<std::string> failures_;
};

}  // namespace cistern::lazy
