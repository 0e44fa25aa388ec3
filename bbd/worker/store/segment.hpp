// What a store's index knows of one segment: its length, the checksum of each block, and which
// bytes are *live*, which means not yet released. This file does no I/O.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "common/base/bytes.hpp"
#include "common/base/ids.hpp"
#include "common/base/range.hpp"
#include "common/base/units.hpp"

namespace cistern::store {

/// The size of a *block*, which is the unit that has a checksum and that can be punched out.
inline constexpr uint64_t kBlockBytes = 32 * kKiB;

/// These two round to a multiple of the block size.
constexpr uint64_t round_down(uint64_t offset) { return offset - (offset % kBlockBytes); }
constexpr uint64_t round_up(uint64_t offset) { return round_down(offset + kBlockBytes - 1); }

/// A segment's length at some time, with the checksum that its last block had then. Later appends
/// change that block's checksum, but the bytes below the watermark can still be verified.
struct Watermark {
  uint64_t length = 0;
  /// 0 if the length is a multiple of the block size.
  uint32_t tail_checksum = 0;
};

/// The Index (index.hpp) has one for each segment.
class Segment {
 public:
  [[nodiscard]] uint64_t length() const { return length_; }
  /// How many bytes take space on the device: all but the blocks that have been punched out.
  [[nodiscard]] uint64_t footprint() const { return length_ - punched_bytes_; }
  [[nodiscard]] uint64_t live_bytes() const { return live_bytes_; }
  /// How many bytes have been released but still take space, because their blocks are not wholly
  /// free.
  [[nodiscard]] uint64_t dead_bytes() const { return footprint() - live_bytes_; }
  /// The files for which bytes were ever appended here, sorted and without duplicates.
  [[nodiscard]] std::vector<InodeId> owners() const;
  /// True if no byte is live.
  [[nodiscard]] bool is_dead() const { return live_.empty(); }
  /// True if every byte of `range` is live.
  [[nodiscard]] bool is_live(Range range) const;
  /// All ranges that have been released, whether punched out or not.
  [[nodiscard]] std::vector<Range> dead_ranges() const;
  /// The live parts of `range`.
  [[nodiscard]] std::vector<Range> live_within(Range range) const;
  /// The parts of `range` in blocks that have live bytes, and so are still on the device.
  [[nodiscard]] std::vector<Range> stored_within(Range range) const;

  /// The whole blocks that cover `range`, which is what must be read to verify it.
  [[nodiscard]] Range blocks_around(Range range) const;
  /// The checksum of each block in `blocks`, which must start at a block boundary.
  [[nodiscard]] std::vector<uint32_t> checksums(Range blocks) const;
  /// The watermark for the segment's current length.
  [[nodiscard]] Watermark end() const;
  /// The watermark up to which the segment survives a loss of power.
  [[nodiscard]] Watermark synced() const { return synced_; }

  /// Records an append of `length` bytes. `checksums` has one for each block that the append
  /// reaches, starting with the block in which it began.
  void extend(uint64_t length, std::span<const uint32_t> checksums,
              std::span<const InodeId> owners);
  void note_synced(Watermark watermark) { synced_ = watermark; }
  void replace_checksum(uint64_t offset, uint32_t checksum) {
    checksums_.at(offset / kBlockBytes) = checksum;
  }
  /// Records that bytes are released, and returns the whole blocks that can now be punched out.
  std::vector<Range> release(Range range);

 private:
  uint64_t length_ = 0;
  Watermark synced_;
  uint64_t punched_bytes_ = 0;
  uint64_t live_bytes_ = 0;
  std::vector<uint32_t> checksums_;
  /// May have duplicates, which are removed whenever the vector would have to grow.
  std::vector<InodeId> owners_;
  /// Maps the start of each live range to its end. The ranges neither overlap nor touch.
  std::map<uint64_t, uint64_t> live_;
};

/// Returns the CRC32C of each block that `bytes` reach when they are placed at `offset` of a
/// segment. `tail` is the checksum of what the first of those blocks holds already.
std::vector<uint32_t> checksum_blocks(uint64_t offset, ByteView bytes, uint32_t tail = 0);

}  // namespace cistern::store
