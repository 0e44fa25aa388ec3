// Makes the directories that a transfer copies into, and leaves them with the right permissions.
#pragma once

#include <sys/stat.h>

#include "stage/tree.hpp"

namespace cistern::stage {

/// Whether its owner can list a directory, and make names in it.
constexpr bool is_open_to_owner(const Info& directory) {
  return (directory.permissions & S_IRWXU) == S_IRWXU;
}

Info opened_to_owner(Info directory);

/// Lets the owner write in a directory that exists. Returns how it was, if that had to change.
Task<std::optional<Info>> open_up(Tree& tree, const Location& path);
/// Gives it back the permissions of `before`, and leaves its time alone.
Async<> close_again(Tree& tree, const Location& path, const Info& before);

/// `found` is the info of a source. The top of the buffer, and what was staged in, were not made
/// by the job, so this fills in the umask under which the job made what is in them.
Task<Info> with_umask(ReadableTree& tree, const Location& source, Info found);

}  // namespace cistern::stage
