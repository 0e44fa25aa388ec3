// Puts one committed checkpoint version on backing storage.
//
// Interrupted at any step, each of these leaves every earlier version whole, and may be run again.
// Their value is a warning for each thing that is amiss but does not endanger the version.
#pragma once

#include "common/manifest.hpp"
#include "stage/transfer.hpp"
#include "stage/versions.hpp"

namespace cistern::stage {

/// Copies the version in the buffer's `source` into `directory`, and publishes it.
Async<std::vector<std::string>> drain_version(const Context& context, const std::string& source,
                                              const std::string& directory, uint32_t keep);

/// Renames the finished `draft`, which lies under `directory`, to `directory`/<version>; points
/// `latest` at the newest version; makes the names that its links ask for; and then retires all but
/// the newest `keep`.
Async<std::vector<std::string>> publish_version(Tree& backing, const std::string& draft,
                                                const Manifest& manifest,
                                                const std::string& directory, uint32_t keep);

/// Deletes the versions that those two have retired, which may take long.
Async<> remove_retired(Tree& backing, const std::string& directory);
/// The same where `directory` may be in an object store.
Async<> remove_retired(const Context& context, const std::string& directory);

// These two are for a directory on a file system, while nothing drains to it.

/// Makes the names that a drain was kept from making.
Async<> publish_names(Tree& backing, const std::string& directory);
/// Deletes a version at its owner's request, and leaves its published names.
Async<> remove_version(Tree& backing, const Version& version);

}  // namespace cistern::stage
