// Puts one committed checkpoint version on backing storage.
//
// If drain_version or publish_version is interrupted at any step, it leaves every earlier version
// whole, and may be run again. Each returns a warning for every problem that does not endanger the
// version. `keep` is the number of versions to keep: see retention.hpp.
#pragma once

#include "common/checkpoint/manifest.hpp"
#include "stage/checkpoint/versions.hpp"
#include "stage/copy/transfer.hpp"

namespace cistern::stage {

/// Copies the version at `source`, in the buffer, into `directory`, and publishes it.
Async<std::vector<std::string>> drain_version(const Context& context, const Location& source,
                                              const Location& directory, uint32_t keep);

/// Renames `temp_directory`, a finished version's directory under `directory`, to
/// `directory`/<version>, and then calls update_directory. It is for a program that has no buffer.
Async<std::vector<std::string>> publish_version(BackingFileSystem& files,
                                                const Location& temp_directory,
                                                const Manifest& manifest, const Location& directory,
                                                uint32_t keep);

/// Fails unless storage shows each of a version's files in `directory`, at its full size.
Async<> check_whole(ReadableTree& tree, const Location& directory, const Manifest& manifest);

}  // namespace cistern::stage
