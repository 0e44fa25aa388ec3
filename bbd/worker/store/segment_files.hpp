// The files that hold a store's segments. Calls block, and may be made from several threads at
// once.
#pragma once

#include <mutex>
#include <set>
#include <unordered_map>

#include "bbd/worker/store/disk.hpp"
#include "bbd/worker/store/protocol.hpp"
#include "bbd/worker/store/recycled_files.hpp"
#include "bbd/worker/store/segment.hpp"

namespace cistern::store {

inline Range range_of(const Extent& extent) {
  return {extent.offset, extent.offset + extent.length};
}

/// Cuts a range at each multiple of `step`.
std::vector<Extent> cut_up(SegmentId segment, Range range, uint64_t step);

/// The blocks of `extent` for which `found`, as SegmentFiles::sum gives it, is not `expected`.
std::vector<Extent> differing_blocks(const Extent& extent, std::span<const uint32_t> expected,
                                     std::span<const uint32_t> found);

/// Where an extent's bytes are wanted.
struct ExtentRead {
  Extent extent;
  ByteSpan into;
};

/// A read, and all that it takes to verify it without a look at the store.
struct CheckedRead {
  ExtentRead wanted;
  Range blocks;
  std::vector<uint32_t> checksums;
};

class SegmentFiles {
 public:
  SegmentFiles(Disk& disk, RecycledFiles& recycled_files)
      : disk_(disk), recycled_files_(recycled_files) {}

  static std::string name_of(SegmentId segment);

  /// Returns the checksums of the blocks that the bytes reach. See checksum_blocks for `tail`.
  Result<std::vector<uint32_t>> write(const Extent& extent, ByteView bytes, uint32_t tail);
  /// EIO if a block fails its checksum. Neighbours that share a block read it once.
  Status read(std::span<const CheckedRead> reads);
  /// These two go past the checksums, for copies and repairs. A missing file is made.
  Status put(const Extent& extent, ByteView bytes);
  Status get(const Extent& extent, ByteSpan into);
  /// The checksums that the blocks of up to a MiB have now. None if they cannot be read.
  std::vector<uint32_t> sum(const Extent& extent);
  /// Whether its file is there, and so long at least.
  bool reaches(SegmentId segment, uint64_t length);
  Result<std::vector<SegmentId>> list();
  Result<Fd> open_descriptor(SegmentId segment) { return disk_.open_descriptor(name_of(segment)); }

  /// Later appends share the block in which the synced bytes end. If a loss of power has torn them,
  /// this drops them from that block, so that the synced bytes pass its checksum again.
  Status mend(SegmentId id, Segment& segment);

  void write_behind(SegmentId segment);
  Status sync(const std::set<SegmentId>& segments);

  /// Says that all of a segment is about to be written. If it is large, it gets a spare for its
  /// file, and leaves one when it is freed.
  Status expect(const Extent& whole);
  /// Takes segments to delete, and ranges to punch out of others.
  Status free(std::span<const SegmentId> dead, std::span<const Extent> holes = {});
  Status remove_all_but(const std::set<SegmentId>& kept);
  void close_all();

 private:
  struct Block;

  Status read(const CheckedRead& read, Block& last);
  Result<std::shared_ptr<DiskFile>> open(SegmentId segment, IfAbsent absent = IfAbsent::kFail);
  Status write_at(DiskFile& file, const Extent& place, ByteView bytes);
  Status remove(SegmentId segment);

  Disk& disk_;
  RecycledFiles& recycled_files_;
  std::mutex mutex_;
  /// The lengths of the segments that will leave spares.
  std::unordered_map<SegmentId, uint64_t> reusable_;
  /// All that are in use, and some more, to save the calls and so that the kernel reads ahead.
  std::unordered_map<SegmentId, std::shared_ptr<DiskFile>> open_;
};

}  // namespace cistern::store
