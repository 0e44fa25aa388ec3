// Carries out a plan's stage_in or stage_out directives.
#pragma once

#include <span>

#include "stage/copy/transfer.hpp"

namespace cistern::stage {

/// In order. Stage-in stops at its first failure; stage-out goes on. Each line of a message starts
/// with its directive's place. Destinations on backing storage go under `redirect`.
Task<Outcome> run_directives(const Context& context, std::span<const Staging> directives,
                             const JobFacts& job, const Location& redirect);

/// One spelling for each place, so that a file is known on its way back to where it came from. A
/// link that stands for a file keeps its name: stage-out replaces it, and does not write through
/// it.
Task<Location> spell(ReadableTree& tree, const Location& path, Kind kind);

/// Where a source of this kind goes, spelled as it always is.
Task<Location> spell_destination(const Trees& trees, const Staging& directive, Kind kind);

/// One transfer that an application asked for. Its value is the warnings.
Async<std::vector<std::string>> run_request(const Context& context, const Staging& request);

}  // namespace cistern::stage
