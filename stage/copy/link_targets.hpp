// Rewrites the target of a relative symbolic link that leads out of the tree being copied, so that
// the link's copy leads to the copy of the same file.
#pragma once

#include "common/plan/plan.hpp"
#include "stage/trees.hpp"

namespace cistern::stage {

/// True if a link `depth` directories below the top of a tree leads out of it by a relative path.
bool leaves_tree(std::string_view target, size_t depth);

/// Returns the target to give the copy of `link`, whose present target is `target`. It leads to
/// where the first of `directives` that copies the linked file puts that. Empty if none does.
Task<std::optional<std::string>> retarget(const Trees& trees, const Copy& link,
                                          const std::string& target,
                                          std::span<const Staging> directives);

}  // namespace cistern::stage
