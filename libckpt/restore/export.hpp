// Writes a version as one flat HDF5 file, with no virtual datasets and no parts, for `bbctl
// export`.
#pragma once

#include <functional>

#include "common/checkpoint/manifest.hpp"

namespace cistern::ckpt {

/// Writes the version in `directory` to the file `path`. Each array goes to /<name>, and each
/// rank's own bytes to /<name>/<rank>. Every byte is verified as it is read. `advance` is called
/// with the size of each piece that has been written. Returns a warning for each array that has
/// elements which no rank saved.
Result<std::vector<std::string>> export_version(const std::string& directory,
                                                const Manifest& manifest, const std::string& path,
                                                const std::function<void(uint64_t)>& advance);

}  // namespace cistern::ckpt
