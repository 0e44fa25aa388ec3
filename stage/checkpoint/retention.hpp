// Keeps a checkpoint's directory on backing storage in order: which version is `latest`, whose
// files have their own names, and which versions go.
//
// Interrupted at any step, each of these leaves the versions that stay whole, and may be run again.
#pragma once

#include "stage/checkpoint/versions.hpp"
#include "stage/copy/transfer.hpp"

namespace cistern::stage {

/// Follows the arrival of `manifest`'s version: points `latest` at the newest, makes the names that
/// links ask for and, given `keep`, retires all but the newest so many. `spare` is a free name on
/// the same file system. Its value is a warning for each thing that is amiss but endangers no
/// version.
Async<std::vector<std::string>> settle_directory(const Backing& backing, const Location& directory,
                                                 const Manifest& manifest, const Location& spare,
                                                 std::optional<uint32_t> keep);

/// Deletes the versions that have been retired, which may take long.
Async<> remove_retired(Tree& backing, const Location& directory);
/// The same where `directory` may be in an object store.
Async<> remove_retired(const Context& context, const Location& directory);

// These two are for a directory on a file system, while nothing drains to it.

/// Makes the names that a drain was kept from making.
Async<> publish_names(BackingFileSystem& files, const Location& directory);
/// Deletes a version at its owner's request, and leaves its published names.
Async<> remove_version(BackingFileSystem& files, const Version& version);

}  // namespace cistern::stage
