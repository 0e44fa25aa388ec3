// Has HDF5 lay out the files of a checkpoint. The data never passes through it.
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
  /// Of each region's bytes; 0 for an empty one.
  std::vector<uint64_t> offsets;
};

Result<Skeleton> make_skeleton(std::span<const Layout> layouts);

/// The bytes of checkpoint.h5, which shows each array whole, as a virtual dataset over the parts.
Result<std::string> make_index(std::span<const SavedRegion> regions);

}  // namespace cistern::ckpt
