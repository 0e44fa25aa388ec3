// A range of bytes in a file or a segment.
#pragma once

#include <algorithm>
#include <cstdint>

namespace cistern {

/// The bytes from `begin` up to, but not including, `end`.
struct Range {
  uint64_t begin = 0;
  uint64_t end = 0;

  [[nodiscard]] uint64_t size() const { return end - begin; }
  bool operator==(const Range&) const = default;
};

/// True if some byte is in both ranges.
inline bool overlap(Range one, Range other) {
  return std::max(one.begin, other.begin) < std::min(one.end, other.end);
}

}  // namespace cistern
