// Reads the bytes of a dataset on one node, and keeps as many of them there as fit.
//
// The dataset's pack (see index.hpp) is divided into blocks of 4 MiB. Each block has one *holder*
// among the job's nodes, which reads it from the source on behalf of all. A node with room for the
// whole pack copies the other blocks from their holders. A node without keeps only its own share,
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
class Blocks {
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

  /// `present` says which blocks `pack` has already, and `room_bytes` is how much may be added.
  /// `keeps_all` says that the room is enough for every block.
  Blocks(Setup setup, PackFile pack, std::vector<bool> present, uint64_t room_bytes,
         bool keeps_all);

  [[nodiscard]] bool is_complete() const { return std::ranges::count(present_, false) == 0; }
  /// Sets the nodes among which the blocks are shared out. Returns false if this node's share does
  /// not fit. Call it before any read.
  bool set_holders(std::vector<BlockHolder> holders);

  /// Reads a range of the pack, first loading the blocks that this node should keep. A read
  /// `for_peer` is never passed on to a third node. `source`, if not null, is updated to the
  /// farthest place that the read had to go to (see report::reach).
  Async<> read(uint64_t offset, ByteSpan into, bool for_peer, report::Source* source = nullptr);
  /// Loads every block that this node should keep. It carries on after a failure, and returns the
  /// error of one of the blocks that failed.
  Async<> copy_all();
  /// Has copy_all() start no more loads.
  void stop() { stopped_ = true; }

 private:
  [[nodiscard]] uint64_t length_of(uint64_t block) const;
  [[nodiscard]] NodeId holder_of(uint64_t block) const;
  /// True if this node should keep the block, lacks it, has room, and has not failed to load it.
  [[nodiscard]] bool should_load(uint64_t block) const;

  Async<> read_within_block(uint64_t offset, ByteSpan into, bool for_peer, report::Source* source);
  Async<> read_from(NodeId holder, uint64_t offset, ByteSpan into);
  /// One of copy_all()'s concurrent tasks. They share `next`, the next block to load.
  Task<> copy_remaining(uint64_t& next, Status& outcome);
  /// Loads a block into the pack file if should_load(), from its holder or else from the source.
  /// Success does not imply that the block is present.
  Async<> obtain(uint64_t block, bool for_peer);
  Async<> load_from_source(uint64_t block);
  Async<> read_source(uint64_t offset, ByteSpan into) const;
  Async<> store_block(uint64_t block, ByteView bytes);

  Setup setup_;
  PackFile pack_;
  std::vector<bool> present_;
  uint64_t room_bytes_;
  bool keeps_all_;
  std::vector<BlockHolder> holders_;
  std::set<uint64_t> loading_;
  Signal load_ended_;
  /// The blocks that could not be loaded, usually because one file in each cannot be read. Reads of
  /// such a block fetch only the bytes wanted, so its other files stay readable.
  std::set<uint64_t> failed_blocks_;
  Semaphore source_permits_;
  Semaphore peer_permits_;
  bool stopped_ = false;
  log::Recurring cache_directory_failed_;
};

}  // namespace cistern::dataset
