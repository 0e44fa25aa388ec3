// A source with wildcards, as a directory and a selection from it.
//
// "out/run*/log" becomes the source "out" with the wildcards "run*" and "log". So one walk copies
// all matches, and each keeps its path from the first wildcard on: two never get the same name.
#pragma once

#include "common/plan/plan.hpp"
#include "stage/tree.hpp"

namespace cistern::stage {

/// Returns `directive` as it is if its source has no wildcards, or something has that very name.
Task<Staging> expand_wildcards(ReadableTree& tree, Staging directive);

/// For use before the sources exist: `directives`, and then each that has wildcards again,
/// expanded.
std::vector<Staging> with_expansions(std::span<const Staging> directives);

/// The source as it was written.
Location written_source(const Staging& directive);

}  // namespace cistern::stage
