// A checkpoint's versions in an object store, where nothing can be renamed.
//
// A version's manifest is the last of it to come and the first to go. While it has none, a mark
// beside it says that its files are ours to clear away. Nothing is overwritten: a number that is
// saved again goes to "NUMBER.again-1", and the sequence says which is newer.
#pragma once

#include "stage/checkpoint/versions.hpp"
#include "stage/copy/transfer.hpp"

namespace cistern::stage {

/// See list_versions. Those that are on their way in or out are left out.
Async<std::vector<Version>> list_object_versions(ReadableTree& tree, const Location& directory);

/// Copies the version in the buffer's `source` into `directory`, unless it is there.
Async<> upload_version(const Context& context, const Location& source, const Manifest& manifest,
                       const Location& directory);

/// It is no version after this, and clear_partial deletes its files.
Async<> withdraw_version(Tree& tree, const Location& version_directory);
/// Another job's upload may still be going on, unless this one has the claim.
Async<> clear_partial(const Context& context, const Location& directory, bool others_too);

/// Makes or replaces a small object.
Async<> put_text(Tree& tree, const Location& path, const std::string& text);

}  // namespace cistern::stage
