// Helpers for the permissions of the directories that a transfer copies into. A directory must be
// writable while it is filled, even if it is to be read-only in the end.
#pragma once

#include <sys/stat.h>

#include "stage/tree.hpp"

namespace cistern::stage {

/// True if a directory's owner can list it, search it and make names in it.
constexpr bool is_open_to_owner(const Info& directory) {
  return (directory.permissions & S_IRWXU) == S_IRWXU;
}

/// Returns `directory` with all of the owner's permissions added.
Info opened_to_owner(Info directory);

/// Gives the owner all permissions on a directory that exists. Returns its earlier attributes if
/// that needed a change, for restore_permissions.
Task<std::optional<Info>> grant_owner_access(Tree& tree, const Location& path);
/// Gives a directory back the permissions of `before`, and leaves its time alone.
Async<> restore_permissions(Tree& tree, const Location& path, const Info& before);

/// Returns `found`, the attributes of `source`, with a umask filled in. The top of the buffer, and
/// a directory that was staged in, were not made by the job and have none. They take the umask
/// under which the job made what is in them.
Task<Info> with_umask(ReadableTree& tree, const Location& source, Info found);

}  // namespace cistern::stage
