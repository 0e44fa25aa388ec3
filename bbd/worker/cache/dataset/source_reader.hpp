// Reads a range of a pack (see index.hpp) from the source files that it is made of.
#pragma once

#include "bbd/worker/cache/dataset/index.hpp"

namespace cistern::dataset {

/// Fills `into` with the pack's bytes from `offset` on, reading the files under `top` concurrently.
/// ESTALE if one of those files has been changed or removed since the index was made.
Async<> read_from_files(Clock& clock, stage::ReadableTree& tree, const Location& top,
                        const Index& index, uint64_t offset, ByteSpan into);

}  // namespace cistern::dataset
