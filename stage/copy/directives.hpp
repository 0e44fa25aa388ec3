// Runs a plan's stage_in or stage_out directives. It expands their lists and wildcards, checks each
// source, and starts a transfer (transfer.hpp) for each.
#pragma once

#include <span>

#include "stage/copy/transfer.hpp"

namespace cistern::stage {

/// Runs the directives in order. A stage-in stops at its first failure, and a stage-out goes on.
/// Each line of a message starts with where its directive was written. Unless `redirect` is empty,
/// destinations on backing storage are moved under it.
Task<Outcome> run_directives(const Context& context, std::span<const Staging> directives,
                             const JobFacts& job, const Location& redirect);

/// Resolves the symbolic links in `path`, so that one file always has one path. A drain can then
/// recognise a file that is going back to where it was staged in from. Unless `kind` is a
/// directory, the last name is not resolved: a stage-out replaces a link to a file, and does not
/// write through it.
Task<Location> canonical_path(ReadableTree& tree, const Location& path, Kind kind);

/// Returns the canonical path to which a directive's source goes, given the source's kind. A file
/// whose destination is a directory keeps its name in that directory.
Task<Location> canonical_destination(const Trees& trees, const Staging& directive, Kind kind);

/// Runs one transfer that an application or `bbctl cp` has asked for. Returns its warnings.
Async<std::vector<std::string>> run_request(const Context& context, const Staging& request);

}  // namespace cistern::stage
