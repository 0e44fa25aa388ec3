// Large reads that go round the device's page cache. The mount's cache is about to have the bytes,
// so a place in the device's would cost fresh pages and a copy, and its read-ahead would only
// repeat the mount's.
#pragma once

#include <array>

#include "common/base/bytes.hpp"
#include "common/base/units.hpp"

namespace cistern::store {

inline constexpr uint64_t kMinDirectBytes = 128 * kKiB;

/// Enough for any device's sectors.
inline constexpr uint64_t kAlignmentBytes = 4 * kKiB;

/// Memory that such a read can fill.
struct alignas(kAlignmentBytes) AlignedBuffer {
  std::array<std::byte, kMiB> bytes;
};

/// Reads with O_DIRECT, and returns how much. That is nothing if the range is short or unaligned,
/// if the cache has its start, or if the read fails: an ordinary one then tells why.
size_t read_direct(int fd, uint64_t offset, ByteSpan into);

}  // namespace cistern::store
