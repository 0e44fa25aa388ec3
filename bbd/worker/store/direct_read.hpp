// Direct reads: large reads of a segment's file that bypass the page cache, with O_DIRECT.
//
// The FUSE mount's page cache is about to hold the same bytes. Caching the segment's file too would
// cost fresh pages and a copy, and its read-ahead would only repeat the mount's.
#pragma once

#include <array>

#include "common/base/bytes.hpp"
#include "common/base/units.hpp"

namespace cistern::store {

/// A shorter read goes through the page cache.
inline constexpr uint64_t kMinDirectBytes = 128 * kKiB;

/// The alignment of a direct read's offset, length and memory. It suits any device's sector size.
inline constexpr uint64_t kAlignmentBytes = 4 * kKiB;

/// A MiB of memory that is aligned for direct reads.
struct alignas(kAlignmentBytes) AlignedBuffer {
  std::array<std::byte, kMiB> bytes;
};

/// Reads with O_DIRECT, and returns the number of bytes read. Blocks. Returns 0 if the range is
/// short or unaligned, if its start is in the page cache, or if the read fails. The caller then
/// makes an ordinary read, which reports any error.
size_t read_direct(int fd, uint64_t offset, ByteSpan into);

}  // namespace cistern::store
