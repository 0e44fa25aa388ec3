// A store's index: the length, checksums and live ranges of each segment.
//
// The index is held in memory, and each change to it is a record in the journal "store.log".
#pragma once

#include <map>
#include <set>

#include "bbd/worker/store/journal.hpp"
#include "bbd/worker/store/segment_files.hpp"

namespace cistern::store {

using Index = std::map<SegmentId, Segment>;

/// A journal record: a segment has grown by `length` bytes.
struct Extended {
  SegmentId segment{};
  uint64_t length = 0;
  /// One for each block that the new bytes reach.
  std::vector<uint32_t> checksums;
  /// The files that the bytes are for.
  std::vector<InodeId> owners;
};

/// A journal record: a segment is durable up to the watermark. For a protected segment this also
/// means that the replica holders have those bytes.
struct Synced {
  SegmentId segment{};
  Watermark watermark;
};

/// Any record of the journal. An Extent says that those bytes were released.
using IndexChange = std::variant<Extended, Extent, Synced>;

/// Builds an index from a journal. With kFailover it leaves out the unprotected segments, which a
/// replica does not have. Blocks, and fails as Journal::replay does.
Result<Index> replay_index(const Journal& journal, RecoveryMode recovery_mode);

/// True if no byte of the extent has been released.
bool is_live(const Index& index, const Extent& extent);
/// True if every extent is live and has been written.
bool can_read(const Index& index, std::span<const ExtentRead> wanted);
/// Adds to each read the checksums that verify it, and sorts the reads by their place on the
/// device. Every segment must be in the index.
std::vector<CheckedRead> plan_reads(const Index& index, std::span<const ExtentRead> wanted);

/// The index of a member's own store, with its journal. A Store owns one. Each change takes effect
/// at once and queues its record, which the caller then flushes or syncs.
class JournaledIndex {
 public:
  explicit JournaledIndex(const Device& device);

  /// Reads the journal back, repairs torn ends in `files`, and drops the dead segments. Blocks.
  /// Call it first, and then start the journal.
  Status recover(RecoveryMode recovery_mode, SegmentFiles& files);

  [[nodiscard]] const Index& segments() const { return segments_; }
  /// The segments that may have bytes past their watermarks.
  [[nodiscard]] const std::set<SegmentId>& unsynced() const { return unsynced_; }
  Journal& journal() { return journal_; }

  /// Returns the segment, and makes it empty if it is new. An empty segment has no record.
  const Segment& find_or_add(SegmentId id) { return segments_[id]; }
  void extend(const Extended& change);
  /// Returns the blocks that now have no live byte. The segment must be in the index.
  std::vector<Range> release(const Extent& extent);
  /// Forgets a dead segment.
  void erase(SegmentId id);
  /// Does nothing if the segment has gone or has a higher watermark already.
  void raise_watermark(const Synced& synced);
  /// For a segment whose file has been repaired.
  void note_rewritten(SegmentId id) { unsynced_.insert(id); }

 private:
  void write_snapshot(const Journal::Emit& emit) const;

  Index segments_;
  std::set<SegmentId> unsynced_;
  Journal journal_;
};

}  // namespace cistern::store
