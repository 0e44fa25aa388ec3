// The bytes of a dataset, as one node gets and keeps them.
//
// Each block has one holder among the job's nodes, which alone reads it from the source. A node
// with room copies the others' blocks too; one without asks their holders at each read.
#pragma once

#include <set>

#include "bbd/worker/cache/dataset/pack_file.hpp"
#include "bbd/worker/cache/dataset/protocol.hpp"
#include "common/async/pool.hpp"
#include "common/report/trace.hpp"
#include "common/runtime/log.hpp"
#include "stage/copy/transfer.hpp"

namespace cistern::dataset {

/// Reads a stretch of the pack from the source.
using SourceReader = std::function<Async<>(uint64_t offset, ByteSpan into)>;

class Blocks {
 public:
  struct Setup {
    const stage::Context& staging;
    Pool& pool;
    fabric::Rpc& rpc;
    uint32_t volume = 0;
    const Index& index;
    SourceReader read_source_range;
  };

  /// It may add `room_bytes` to the blocks that are `present`. If `whole`, that is enough for all.
  Blocks(Setup setup, PackFile pack, std::vector<bool> present, uint64_t room_bytes, bool whole);

  [[nodiscard]] bool is_complete() const { return std::ranges::count(present_, false) == 0; }
  /// Comes before any read. False if its share does not fit.
  bool place(std::vector<BlockHolder> holders);

  /// A peer's read goes to no third node. See report::reach for `source`.
  Async<> read(uint64_t offset, ByteSpan into, bool for_peer, report::Source* source = nullptr);
  /// Gets every block that it is to keep. Its error is that of some block which it could not.
  Async<> copy_all();
  void stop() { stopped_ = true; }

 private:
  [[nodiscard]] uint64_t length_of(uint64_t block) const;
  [[nodiscard]] NodeId holder_of(uint64_t block) const;
  [[nodiscard]] bool wants(uint64_t block) const;

  Async<> read_within_block(uint64_t offset, ByteSpan into, bool for_peer, report::Source* source);
  Async<> read_from(NodeId holder, uint64_t offset, ByteSpan into);
  Task<> copy_in_turn(uint64_t& next, Status& outcome);
  Async<> obtain(uint64_t block, bool for_peer);
  Async<> load_from_source(uint64_t block);
  Async<> read_source(uint64_t offset, ByteSpan into) const;
  Async<> keep(uint64_t block, ByteView bytes);

  Setup setup_;
  PackFile pack_;
  std::vector<bool> present_;
  uint64_t room_bytes_;
  bool whole_;
  std::vector<BlockHolder> holders_;
  std::set<uint64_t> arriving_;
  Signal arrived_;
  /// Some file in each cannot be read, so the others are read one by one.
  std::set<uint64_t> unreadable_;
  Semaphore source_lanes_;
  Semaphore peer_lanes_;
  bool stopped_ = false;
  log::Recurring cache_directory_failed_;
};

}  // namespace cistern::dataset
