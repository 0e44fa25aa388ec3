// The I/O on segments' files. Each segment is one file, named "segment-" and its id in hexadecimal.
//
// A file has only the segment's bytes. The checksums are in the index, so a caller passes in those
// that a read needs.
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

/// Splits a range of a segment into extents, at each multiple of `step`.
std::vector<Extent> split_range(SegmentId segment, Range range, uint64_t step);

/// Compares two lists of the checksums of an extent's blocks, and returns the blocks that differ. A
/// block that `found` lacks counts as different, so `found` may be the empty result of a failed
/// SegmentFiles::read_checksums.
std::vector<Extent> differing_blocks(const Extent& extent, std::span<const uint32_t> expected,
                                     std::span<const uint32_t> found);

/// An extent to read, and the memory to read it into.
struct ExtentRead {
  Extent extent;
  ByteSpan into;
};

/// A read with the checksums that verify it, so that a pool thread can do it without the index.
/// plan_reads (index.hpp) makes these.
struct CheckedRead {
  ExtentRead wanted;
  /// The range that `checksums` cover, one for each block.
  Range blocks;
  std::vector<uint32_t> checksums;
};

/// The Store has one for its own segments, the ReplicaStore one for each primary, and the
/// StripeTable one for parity units. Calls block, and may be made from several threads at once.
class SegmentFiles {
 public:
  SegmentFiles(Disk& disk, RecycledFiles& recycled_files)
      : disk_(disk), recycled_files_(recycled_files) {}

  static std::string name_of(SegmentId segment);

  /// Writes an append, and returns the checksums of the blocks that it reaches. `tail` is the
  /// checksum of what the first of those blocks holds already. DiskFile::start_write describes
  /// `expected_end`.
  Result<std::vector<uint32_t>> write(const Extent& extent, const SharedBytes& bytes, uint32_t tail,
                                      uint64_t expected_end);
  /// Reads and verifies. EIO if a block cannot be read or fails its checksum. Consecutive reads
  /// that share a block read it once.
  Status read(std::span<const CheckedRead> reads);
  /// Writes without computing checksums, for replicas, parity and repairs. Creates a missing file.
  Status put(const Extent& extent, const SharedBytes& bytes, uint64_t expected_end = 0);
  /// Reads without verifying. EIO if the file ends too soon.
  Status get(const Extent& extent, ByteSpan into);
  /// Reads an extent of up to a MiB, and returns the checksums that its blocks have on the device.
  /// Returns none if it cannot be read.
  std::vector<uint32_t> read_checksums(const Extent& extent);
  /// True if the segment's file exists and has at least `length` bytes, or if `length` is 0.
  bool has_length(SegmentId segment, uint64_t length);
  Result<std::vector<SegmentId>> list();
  Result<Fd> open_descriptor(SegmentId segment);

  /// For recovery. The block in which the synced bytes end also holds later appends. If a loss of
  /// power has torn those, this releases them from that block and updates its checksum in
  /// `segment`, so that the synced bytes can be verified again.
  Status repair_torn_tail(SegmentId id, Segment& segment);

  /// Starts to write the segment's dirty pages to the device, and does not wait.
  void write_behind(SegmentId segment);
  /// Syncs the segments' files, and then the directory. Skips the files that no longer exist.
  Status sync(const std::set<SegmentId>& segments);

  /// Call it before writing a segment whose final length is known. A segment of kMinRecycledBytes
  /// or more then gets a recycled file if there is one, and its file is recycled when it is freed.
  Status prepare_file(const Extent& whole);
  /// Cuts off what a file has beyond its segment's final `length`.
  void trim(SegmentId segment, uint64_t length);
  /// Deletes or recycles the files of the `dead` segments, and punches `holes` out of others.
  Status free(std::span<const SegmentId> dead, std::span<const Extent> holes = {});
  Status remove_all_but(const std::set<SegmentId>& kept);
  void close_all();

 private:
  struct Blocks;

  Status read(const CheckedRead& read, Blocks& last);
  Result<std::shared_ptr<DiskFile>> open(SegmentId segment, IfAbsent absent = IfAbsent::kFail);
  Status write_at(DiskFile& file, const Extent& location, const SharedBytes& bytes,
                  uint64_t expected_end);
  Status remove(SegmentId segment);

  Disk& disk_;
  RecycledFiles& recycled_files_;
  std::mutex mutex_;
  /// The segments whose files can be recycled when they are freed, with their lengths.
  std::unordered_map<SegmentId, uint64_t> recyclable_;
  /// The open files. Idle ones stay open until there are 512 in all, which saves system calls and
  /// keeps the kernel's read-ahead going.
  std::unordered_map<SegmentId, std::shared_ptr<DiskFile>> open_;
};

}  // namespace cistern::store
