// What a symbolic link must say, so that its copy leads where it does.
#pragma once

#include "common/plan/plan.hpp"
#include "stage/trees.hpp"

namespace cistern::stage {

/// True if a link `depth` directories below the top of a tree leads out of it by a relative path.
bool leaves_tree(std::string_view target, size_t depth);

/// The target for the copy of `link`, if one of `directives` copies what it names. The first of
/// them that does is taken.
Task<std::optional<std::string>> retarget(const Trees& trees, const Copy& link,
                                          const std::string& target,
                                          std::span<const Staging> directives);

}  // namespace cistern::stage
