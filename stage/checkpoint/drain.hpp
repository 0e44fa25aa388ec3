// Puts one committed checkpoint version on backing storage.
//
// Interrupted at any step, each of these leaves every earlier version whole, and may be run again.
// Their value is a warning for each thing that is amiss but does not endanger the version.
#pragma once

#include "common/checkpoint/manifest.hpp"
#include "stage/checkpoint/versions.hpp"
#include "stage/copy/transfer.hpp"

namespace cistern::stage {

/// Copies the version in the buffer's `source` into `directory`, and publishes it.
Async<std::vector<std::string>> drain_version(const Context& context, const Location& source,
                                              const Location& directory, uint32_t keep);

/// Renames the finished `temp_file`, which lies under `directory`, to `directory`/<version>, and
/// then settles the directory: see retention.hpp.
Async<std::vector<std::string>> publish_version(BackingFileSystem& files, const Location& temp_file,
                                                const Manifest& manifest, const Location& directory,
                                                uint32_t keep);

/// Fails unless storage shows each of a version's files in `directory`, at its full size.
Async<> check_whole(ReadableTree& tree, const Location& directory, const Manifest& manifest);

}  // namespace cistern::stage
