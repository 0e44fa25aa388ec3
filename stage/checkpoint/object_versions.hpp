// Lists, adds and deletes a checkpoint's versions in an object store, where nothing can be renamed.
//
// A version's manifest is the last of its objects to be written, and the first to be deleted. While
// it has none, a *partial marker* (".cistern-partial-NAME") beside it says that its files are
// Cistern's to delete. Nothing is overwritten: a number that is saved again goes to
// "NUMBER.again-1", and the manifests' sequence numbers say which is newer.
#pragma once

#include "stage/checkpoint/versions.hpp"
#include "stage/copy/transfer.hpp"

namespace cistern::stage {

/// Lists versions as list_versions does. Those that are being uploaded or deleted are left out.
Async<std::vector<Version>> list_object_versions(ReadableTree& tree, const Location& directory);

/// Copies the version at `source`, in the buffer, into `directory`, unless it is there already.
Async<> upload_version(const Context& context, const Location& source, const Manifest& manifest,
                       const Location& directory);

/// Retires a version, by writing its partial marker and removing its manifest. clear_partial then
/// deletes its files.
Async<> withdraw_version(Tree& tree, const Location& version_directory);
/// Removes the partial markers in `directory`, and the files of each marked version that has no
/// manifest. It takes only retired versions and this job's uploads, unless `others_too`. Set that
/// only while holding the DestinationLock, since another job's upload may otherwise be under way.
Async<> clear_partial(const Context& context, const Location& directory, bool others_too);

/// Makes or replaces a small object.
Async<> put_text(Tree& tree, const Location& path, const std::string& text);

}  // namespace cistern::stage
