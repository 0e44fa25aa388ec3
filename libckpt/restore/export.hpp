// Writes a version as one flat HDF5 file, with no virtual datasets and no parts.
#pragma once

#include <functional>

#include "common/checkpoint/manifest.hpp"

namespace cistern::ckpt {

/// Each array goes to /<name>, and each rank's own bytes to /<name>/<rank>. Every byte is checked
/// on the way, and `advance` is told of it. The value is a warning for each array with gaps.
Result<std::vector<std::string>> export_version(const std::string& directory,
                                                const Manifest& manifest, const std::string& path,
                                                const std::function<void(uint64_t)>& advance);

}  // namespace cistern::ckpt
