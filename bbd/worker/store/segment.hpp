// What is known of one segment: its blocks' checksums, and which of its bytes are still wanted.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "common/base/bytes.hpp"
#include "common/base/ids.hpp"
#include "common/base/range.hpp"
#include "common/base/units.hpp"

namespace cistern::store {

/// The unit of checksums, and of space given back.
inline constexpr uint64_t kBlockBytes = 32 * kKiB;

constexpr uint64_t round_down(uint64_t offset) { return offset - (offset % kBlockBytes); }
constexpr uint64_t round_up(uint64_t offset) { return round_down(offset + kBlockBytes - 1); }

/// A segment's length at some time, and the checksum that its last block had then.
struct Watermark {
  uint64_t length = 0;
  uint32_t tail_checksum = 0;
};

class Segment {
 public:
  [[nodiscard]] uint64_t length() const { return length_; }
  /// The bytes that take room on the device.
  [[nodiscard]] uint64_t footprint() const { return length_ - punched_bytes_; }
  [[nodiscard]] uint64_t live_bytes() const { return live_bytes_; }
  /// The bytes that have been released, and still take room because their blocks have live ones.
  [[nodiscard]] uint64_t dead_bytes() const { return footprint() - live_bytes_; }
  /// The files that have had bytes here, each once and in order.
  [[nodiscard]] std::vector<InodeId> owners() const;
  [[nodiscard]] bool is_dead() const { return live_.empty(); }
  [[nodiscard]] bool is_live(Range range) const;
  [[nodiscard]] std::vector<Range> dead_ranges() const;
  /// The live ranges, cut to fit `range`.
  [[nodiscard]] std::vector<Range> live_within(Range range) const;
  /// The parts of `range` in blocks that have live bytes, and so are still on the device.
  [[nodiscard]] std::vector<Range> stored_within(Range range) const;

  /// The whole blocks that cover `range`, which is what must be read to verify it.
  [[nodiscard]] Range blocks_around(Range range) const;
  [[nodiscard]] std::vector<uint32_t> checksums(Range blocks) const;
  [[nodiscard]] Watermark end() const;
  /// How much of it a loss of power cannot touch.
  [[nodiscard]] Watermark synced() const { return synced_; }

  /// Records an append. `checksums` start with the block that it began in.
  void extend(uint64_t length, std::span<const uint32_t> checksums,
              std::span<const InodeId> owners);
  void note_synced(Watermark watermark) { synced_ = watermark; }
  void replace_checksum(uint64_t offset, uint32_t checksum) {
    checksums_.at(offset / kBlockBytes) = checksum;
  }
  /// Marks bytes as unwanted, and returns the whole blocks that are now free to be punched out.
  std::vector<Range> release(Range range);

 private:
  uint64_t length_ = 0;
  Watermark synced_;
  uint64_t punched_bytes_ = 0;
  uint64_t live_bytes_ = 0;
  std::vector<uint32_t> checksums_;
  /// It may repeat itself, up to the next time that it would grow.
  std::vector<InodeId> owners_;
  /// Begin to end; the ranges neither overlap nor touch.
  std::map<uint64_t, uint64_t> live_;
};

/// The checksum of each block that `bytes` reach when they are placed at `offset`. `tail` is the
/// checksum of what the first of those blocks holds already.
std::vector<uint32_t> checksum_blocks(uint64_t offset, ByteView bytes, uint32_t tail = 0);

}  // namespace cistern::store
