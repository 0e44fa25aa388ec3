// Turns a source with wildcards into a directory, and patterns that select from it.
//
// "out/run*/log" becomes the source "out" with the wildcards "run*" and "log". So one walk copies
// all matches, and each keeps its path from the first wildcard on: two never get the same name.
#pragma once

#include "common/plan/plan.hpp"
#include "stage/tree.hpp"

namespace cistern::stage {

/// Returns `directive` with its source split in that way. It is unchanged if it is a cache's, if
/// its source has no wildcards, or if a file has that literal name.
Task<Staging> expand_wildcards(ReadableTree& tree, Staging directive);

/// Returns `directives`, followed by the split form of each that has wildcards. Use it before the
/// sources exist, when it is not known which of the two forms will apply.
std::vector<Staging> with_expansions(std::span<const Staging> directives);

/// Returns the source as the user wrote it, with its wildcards joined on again.
Location written_source(const Staging& directive);

}  // namespace cistern::stage
