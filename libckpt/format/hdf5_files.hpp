// Uses HDF5 to lay out the files of a version: a part for each rank, and an index over the parts.
// The application's data never passes through HDF5. docs/checkpoint-format.md describes the files.
#pragma once

#include <span>

#include "common/checkpoint/manifest.hpp"
#include "common/system/posix.hpp"
#include "libckpt/format/regions.hpp"

namespace cistern::ckpt {

inline constexpr const char* kIndexName = "checkpoint.h5";

inline std::string part_name(uint32_t rank) { return fmt::format("rank{:05}.h5", rank); }

/// A valid HDF5 file with a contiguous dataset for each region, and holes where their bytes go.
struct Skeleton {
  Fd file;
  uint64_t size = 0;
  /// Where each region's bytes go in the file, or 0 for an empty region.
  std::vector<uint64_t> offsets;
};

/// Builds the skeleton of a part, as an unlinked sparse file in $TMPDIR.
Result<Skeleton> make_skeleton(std::span<const Layout> layouts);

/// Returns the bytes of checkpoint.h5, which shows each array whole, as a virtual dataset over the
/// parts.
Result<std::string> make_index(std::span<const SavedRegion> regions);

}  // namespace cistern::ckpt
