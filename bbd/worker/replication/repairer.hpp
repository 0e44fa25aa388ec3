// Restores the blocks of this member's store that are missing or fail their checksums.
//
// A block is rebuilt from its stripe if it is in one, and otherwise read back from a replica.
// Repairs happen on demand: for a client's read, for the mirror and for the scrubber. Only the
// segment files that a restart finds missing are restored unasked.
#pragma once

#include "bbd/worker/replication/replica_states.hpp"
#include "bbd/worker/replication/stripe_codec.hpp"
#include "common/runtime/log.hpp"

namespace cistern::replication {

/// The DataServer owns one.
class Repairer {
 public:
  Repairer(Clock& clock, fabric::Rpc& rpc, store::Store& store, const ReplicaStates& replicas,
           const StripeTable& stripes, StripeCodec& codec);

  /// Verifies the blocks that an extent of a protected segment touches, and restores the bad ones.
  /// ESTALE if the segment has been released, and EIO if a block cannot be restored.
  Async<> repair(const store::Extent& extent);

  /// Starts to restore the segments that the store's recovery found missing. Call it each time the
  /// member enters an epoch.
  void restore_missing();
  /// How many bytes of those segments have yet to be restored.
  [[nodiscard]] uint64_t missing_bytes() const;

  /// Counts and logs a repair. The scrubber calls it for the replicas and parity that it fixes.
  void note_repair(uint64_t bytes);
  [[nodiscard]] uint64_t repaired_blocks() const { return repaired_blocks_; }
  /// `observer` runs whenever one of those two figures may have changed.
  void on_progress(std::function<void()> observer) { observer_ = std::move(observer); }

 private:
  Async<> restore_missing_once();
  Async<> repair_exclusively(const store::Extent& piece);
  Async<> repair_piece(const store::Extent& piece);
  Async<> repair_block(const store::Extent& block);
  Async<> restore_from(NodeId holder, const store::Extent& block);

  fabric::Rpc& rpc_;
  store::Store& store_;
  const ReplicaStates& replicas_;
  const StripeTable& stripes_;
  StripeCodec& codec_;
  std::vector<store::Extent> missing_;
  uint32_t failed_rounds_ = 0;
  /// The pieces that a task is repairing, each a segment and the number of a MiB in it.
  std::set<std::pair<SegmentId, uint64_t>> under_repair_;
  Signal repair_ended_;
  uint64_t repaired_blocks_ = 0;
  log::Recurring repaired_;
  std::function<void()> observer_;
  store::Rounds missing_rounds_;
};

}  // namespace cistern::replication
