// Finds out whether a directory on a device can hold buffers.
#pragma once

#include <string>

#include "common/base/result.hpp"

namespace cistern {

/// Writes, syncs, reads back and punches out 64 KiB in an unnamed file in `directory`. Returns the
/// first failure. Blocks.
Status probe_device(const std::string& directory);

}  // namespace cistern
