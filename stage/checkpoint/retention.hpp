// Maintains a checkpoint's directory on backing storage: which version is `latest`, which versions'
// files have their extra names (publication.hpp), and which versions are deleted.
//
// An old version is first *retired*, which quickly hides it from restores, and is deleted later. If
// one of these calls is interrupted at any step, it leaves the remaining versions whole, and may be
// run again.
#pragma once

#include "stage/checkpoint/versions.hpp"
#include "stage/copy/transfer.hpp"

namespace cistern::stage {

/// Call it once `manifest`'s version is in `directory`. It points `latest` at the newest version,
/// makes the names that manifests' links ask for and, given `keep`, retires all but the newest
/// `keep` versions. `temp_name` is an unused path on the same file system. Returns a warning for
/// each problem that endangers no version.
Async<std::vector<std::string>> update_directory(const Backing& backing, const Location& directory,
                                                 const Manifest& manifest,
                                                 const Location& temp_name,
                                                 std::optional<uint32_t> keep);

/// Deletes the retired versions in a directory on a file system. That may take long.
Async<> remove_retired(Tree& backing, const Location& directory);
/// Deletes the retired versions in a directory on a file system or in an object store.
Async<> remove_retired(const Context& context, const Location& directory);

// The two calls below need a directory on a file system, to which nothing is draining.

/// Makes the extra names that an interrupted or failed drain did not make.
Async<> publish_names(BackingFileSystem& files, const Location& directory);
/// Deletes a version at its owner's request, and leaves its published names.
Async<> remove_version(BackingFileSystem& files, const Version& version);

}  // namespace cistern::stage
