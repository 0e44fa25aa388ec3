// Reads a stretch of a pack from the files that it is made of.
#pragma once

#include "bbd/worker/cache/dataset/index.hpp"

namespace cistern::dataset {

/// ESTALE if one of them is no longer as the index has it.
Async<> read_from_files(Clock& clock, stage::ReadableTree& tree, const Location& top,
                        const Index& index, uint64_t offset, ByteSpan into);

}  // namespace cistern::dataset
