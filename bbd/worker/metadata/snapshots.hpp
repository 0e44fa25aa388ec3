// Snapshots of one shard's files: versions that a drain can read while the files go on changing.
//
// Stored bytes never change, so a snapshot is only a copy of a file's attributes and extent map,
// whose bytes are kept from being released. Snapshots are not journaled: after a restart, the
// sweeper frees the bytes that they had kept.
#pragma once

#include <set>
#include <span>

#include "bbd/worker/metadata/state.hpp"

namespace cistern::metadata {

/// Each Shard owns one, and passes all of its garbage through withhold().
class Snapshots {
 public:
  void take(SnapshotId id, const Inode& file);
  /// Returns a snapshot, in the form of an inode. ESTALE if it has been dropped.
  [[nodiscard]] Result<const Inode*> find(SnapshotId id) const;

  /// Removes from `garbage` the extents that a snapshot still reads, and keeps them.
  void withhold(Garbage& garbage);
  [[nodiscard]] bool is_withholding() const { return !withheld_.empty(); }

  /// These two drop snapshots, and return all withheld extents. Other snapshots may still read
  /// some, so the caller must pass them to withhold() again before it releases them.
  Garbage drop(std::span<const SnapshotId> ids);
  Garbage drop_all();

 private:
  /// An extent as (segment, end offset, start offset), so that runs sort by where they end.
  using Run = std::tuple<SegmentId, uint64_t, uint64_t>;

  static Run run_of(const store::Extent& extent) {
    return {extent.segment, extent.offset + extent.length, extent.offset};
  }
  /// True if the extent overlaps one of a snapshot's.
  [[nodiscard]] bool is_read(const store::Extent& extent) const;

  std::map<SnapshotId, Inode> files_;
  /// The extents of all snapshots.
  std::multiset<Run> runs_;
  Garbage withheld_;
};

}  // namespace cistern::metadata
