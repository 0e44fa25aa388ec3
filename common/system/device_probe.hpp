// Finds out whether a directory on a device can hold buffers.
#pragma once

#include <string>

#include "common/base/result.hpp"

namespace cistern {

/// Writes, syncs, reads back and frees a block in a file with no name. It blocks.
Status probe_device(const std::string& directory);

}  // namespace cistern
