#include "bbd/worker/store/segment.hpp"

#include <algorithm>

#include "common/base/checksum.hpp"

namespace cistern::store {
namespace {

void remove_repeats(std::vector<InodeId>& inodes) {
  std::ranges::sort(inodes);
  inodes.erase(std::ranges::unique(inodes).begin(), inodes.end());
}

}  // namespace

std::vector<InodeId> Segment::owners() const {
  std::vector<InodeId> owners = owners_;
  remove_repeats(owners);
  return owners;
}

bool Segment::is_live(Range range) const {
  const auto after = live_.upper_bound(range.begin);
  return after != live_.begin() && std::prev(after)->second >= range.end;
}

std::vector<Range> Segment::dead_ranges() const {
  std::vector<Range> dead;
  uint64_t at = 0;
  for (const auto& [begin, end] : live_) {
    if (begin > at) dead.push_back({at, begin});
    at = end;
  }
  if (at < length_) dead.push_back({at, length_});
  return dead;
}

std::vector<Range> Segment::live_within(Range range) const {
  std::vector<Range> found;
  auto next = live_.upper_bound(range.begin);
  if (next != live_.begin() && std::prev(next)->second > range.begin) --next;
  for (; next != live_.end() && next->first < range.end; ++next) {
    found.push_back({std::max(next->first, range.begin), std::min(next->second, range.end)});
  }
  return found;
}

std::vector<Range> Segment::stored_within(Range range) const {
  std::vector<Range> found;
  if (range.begin >= range.end) return found;
  for (const Range live : live_within(blocks_around(range))) {
    const Range blocks{std::max(round_down(live.begin), range.begin),
                       std::min(round_up(live.end), range.end)};
    if (!found.empty() && found.back().end >= blocks.begin) {
      found.back().end = blocks.end;
    } else {
      found.push_back(blocks);
    }
  }
  return found;
}

Range Segment::blocks_around(Range range) const {
  return {round_down(range.begin), std::min(round_up(range.end), length_)};
}

std::vector<uint32_t> Segment::checksums(Range blocks) const {
  const auto wanted =
      std::span(checksums_)
          .subspan(blocks.begin / kBlockBytes, divide_up(blocks.size(), kBlockBytes));
  return {wanted.begin(), wanted.end()};
}

Watermark Segment::end() const {
  return {length_, length_ % kBlockBytes == 0 ? 0 : checksums_.back()};
}

void Segment::extend(uint64_t length, std::span<const uint32_t> checksums,
                     std::span<const InodeId> owners) {
  if (owners_.size() + owners.size() > owners_.capacity()) {
    remove_repeats(owners_);
    owners_.reserve(2 * (owners_.size() + owners.size()));
  }
  owners_.insert(owners_.end(), owners.begin(), owners.end());
  live_bytes_ += length;
  checksums_.resize(length_ / kBlockBytes);
  checksums_.insert(checksums_.end(), checksums.begin(), checksums.end());
  if (!live_.empty() && live_.rbegin()->second == length_) {
    live_.rbegin()->second += length;
  } else {
    live_.emplace(length_, length_ + length);
  }
  length_ += length;
}

std::vector<Range> Segment::release(Range range) {
  std::vector<Range> freed;
  auto next = live_.upper_bound(range.begin);
  if (next != live_.begin() && std::prev(next)->second > range.begin) --next;
  while (next != live_.end() && next->first < range.end) {
    const Range was{next->first, next->second};
    const Range cut{std::max(was.begin, range.begin), std::min(was.end, range.end)};
    next = live_.erase(next);
    live_bytes_ -= cut.size();
    if (was.begin < cut.begin) live_.emplace(was.begin, cut.begin);
    if (cut.end < was.end) next = live_.emplace(cut.end, was.end).first;

    // Free the blocks that the cut touches and that lie wholly between the neighbouring live
    // ranges.
    const uint64_t gap_begin = next == live_.begin() ? 0 : std::prev(next)->second;
    const uint64_t gap_end = next == live_.end() ? length_ : next->first;
    const Range blocks{std::max(round_down(cut.begin), round_up(gap_begin)),
                       std::min(round_up(cut.end), round_down(gap_end))};
    if (blocks.begin < blocks.end) {
      punched_bytes_ += blocks.size();
      freed.push_back(blocks);
    }
  }
  return freed;
}

std::vector<uint32_t> checksum_blocks(uint64_t offset, ByteView bytes, uint32_t tail) {
  std::vector<uint32_t> checksums;
  for (uint64_t room = kBlockBytes - (offset % kBlockBytes); !bytes.empty(); room = kBlockBytes) {
    const ByteView part = bytes.first(std::min<uint64_t>(room, bytes.size()));
    checksums.push_back(crc32c(part, std::exchange(tail, 0)));
    bytes = bytes.subspan(part.size());
  }
  return checksums;
}

}  // namespace cistern::store
