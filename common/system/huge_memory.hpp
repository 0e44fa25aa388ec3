// Memory for bulk data, in huge pages where the kernel provides them. A device fills one huge page
// several times as fast as it fills many small ones, and a copy has fewer pages to look up and pin.
#pragma once

#include <sys/mman.h>

#include <array>

#include "common/base/units.hpp"

namespace cistern {

/// Allocate it on the heap. The bytes are not zeroed, so a page costs nothing until it is used.
template <size_t Length>
struct alignas(2 * kMiB) HugeMemory {
  HugeMemory() { ::madvise(this, sizeof *this, MADV_HUGEPAGE); }

  std::array<std::byte, Length> bytes;
};

}  // namespace cistern
