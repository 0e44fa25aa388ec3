// Versions of one shard's files that stay readable while the files go on changing.
//
// Stored bytes never change, so a snapshot is a copy of a file's layout, and its bytes are only
// kept from being released. It is not journaled: after a restart, the sweeper frees what it had
// kept.
#pragma once

#include <set>
#include <span>

#include "bbd/worker/metadata/state.hpp"

namespace cistern::metadata {

class Snapshots {
 public:
  void take(SnapshotId id, const Inode& file);
  /// ESTALE if it has been dropped.
  [[nodiscard]] Result<const Inode*> find(SnapshotId id) const;

  /// Takes out of `garbage` what a snapshot still reads.
  void withhold(Garbage& garbage);
  [[nodiscard]] bool is_withholding() const { return !withheld_.empty(); }

  /// These two return what was withheld, to be released or withheld again.
  Garbage drop(std::span<const SnapshotId> ids);
  Garbage drop_all();

 private:
  /// A segment, and where in it a run of bytes ends and begins.
  using Run = std::tuple<SegmentId, uint64_t, uint64_t>;

  static Run run_of(const store::Extent& extent) {
    return {extent.segment, extent.offset + extent.length, extent.offset};
  }
  [[nodiscard]] bool is_read(const store::Extent& extent) const;

  std::map<SnapshotId, Inode> files_;
  std::multiset<Run> runs_;
  Garbage withheld_;
};

}  // namespace cistern::metadata
