// Memory for bulk data, in huge pages where the kernel has them. A device fills one of those
// several times as fast as it does many small ones, and a copy has fewer to look up and pin.
#pragma once

#include <sys/mman.h>

#include <array>

#include "common/base/units.hpp"

namespace cistern {

/// For the heap. It is not cleared, so a page costs nothing until it is used.
template <size_t Length>
struct alignas(2 * kMiB) HugeMemory {
  HugeMemory() { ::madvise(this, sizeof *this, MADV_HUGEPAGE); }

  std::array<std::byte, Length> bytes;
};

}  // namespace cistern
