// Reads the bytes of a dataset on one node, and keeps as many of them there as fit.
//
// The dataset's pack (see index.hpp) is divided into chunks of 4 MiB. Each chunk has one *holder*
// among the job's nodes, which reads it from the source on behalf of all. A node with room for the
// whole pack copies the other chunks from their holders. A node without keeps only its own share,
// and asks the holders at each read. If a holder fails a read, the reader goes to the source.
#pragma once

#include <set>

#include "bbd/worker/cache/dataset/pack_file.hpp"
#include "bbd/worker/cache/dataset/protocol.hpp"
#include "common/async/thread_pool.hpp"
#include "common/report/trace.hpp"
#include "common/runtime/log.hpp"
#include "stage/copy/transfer.hpp"

namespace cistern::dataset {

/// Reads a range of the pack from the dataset's source.
using SourceReader = std::function<Async<>(uint64_t offset, ByteSpan into)>;

/// The Volume of a dataset owns one.
class Chunks {
 public:
  struct Setup {
    const stage::Context& staging;
    /// Runs the PackFile's blocking calls.
    ThreadPool& pool;
    fabric::Rpc& rpc;
    /// The volume's position in the plan's list.
    uint32_t volume = 0;
    const Index& index;
    SourceReader read_source_range;
  };

  /// `present` says which chunks `pack` has already, and `room_bytes` is how much may be added.
  /// `keeps_all` says that the room is enough for every chunk.
  Chunks(Setup setup, PackFile pack, std::vector<bool> present, uint64_t room_bytes,
         bool keeps_all);

  [[nodiscard]] bool is_complete() const { return std::ranges::count(present_, false) == 0; }
  /// Sets the nodes among which the chunks are shared out. Returns false if this node's share does
  /// not fit. Call it before any read.
  bool set_holders(std::vector<ChunkHolder> holders);

  /// Reads a range of the pack, first loading the chunks that this node should keep. A read
  /// `for_peer` is never passed on to a third node. `source`, if not null, is updated to the
  /// farthest place that the read had to go to (see report::reach).
  Async<> read(uint64_t offset, ByteSpan into, bool for_peer, report::Source* source = nullptr);
  /// Loads every chunk that this node should keep. It carries on after a failure, and returns the
  /// error of one of the chunks that failed.
  Async<> copy_all();
  /// Has copy_all() start no more loads.
  void stop() { stopped_ = true; }

 private:
  [[nodiscard]] uint64_t length_of(uint64_t chunk) const;
  [[nodiscard]] NodeId holder_of(uint64_t chunk) const;
  /// True if this node should keep the chunk, lacks it, has room, and has not failed to load it.
  [[nodiscard]] bool should_load(uint64_t chunk) const;

  Async<> read_within_chunk(uint64_t offset, ByteSpan into, bool for_peer, report::Source* source);
  Async<> read_from(NodeId holder, uint64_t offset, ByteSpan into);
  /// One of copy_all()'s concurrent tasks. They share `next`, the next chunk to load.
  Task<> copy_remaining(uint64_t& next, Status& outcome);
  /// Loads a chunk into the pack file if should_load(), from its holder or else from the source.
  /// Success does not imply that the chunk is present.
  Async<> obtain(uint64_t chunk, bool for_peer);
  Async<> load_from_source(uint64_t chunk);
  Async<> read_source(uint64_t offset, ByteSpan into) const;
  Async<> store_chunk(uint64_t chunk, ByteView bytes);

  Setup setup_;
  PackFile pack_;
  std::vector<bool> present_;
  uint64_t room_bytes_;
  bool keeps_all_;
  std::vector<ChunkHolder> holders_;
  std::set<uint64_t> loading_;
  Signal load_ended_;
  /// The chunks that could not be loaded, usually because one file in each cannot be read. Reads of
  /// such a chunk fetch only the bytes wanted, so its other files stay readable.
  std::set<uint64_t> failed_chunks_;
  Semaphore source_permits_;
  Semaphore peer_permits_;
  bool stopped_ = false;
  log::Recurring cache_directory_failed_;
};

}  // namespace cistern::dataset
