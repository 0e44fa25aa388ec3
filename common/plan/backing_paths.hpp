// Lists the locations on backing storage that a plan reads and writes, so that the coordinator can
// make a job wait for the drain of another. Each location includes all that is below it.
//
// Only the job's user may read the file of a type=list directive, so such a directive counts as
// "/".
#pragma once

#include "common/plan/location.hpp"
#include "common/plan/plan.hpp"

namespace cistern {

/// Returns the sources of the plan's stage-ins and datasets. A source with wildcards counts as the
/// directory above the first wildcard.
std::vector<Location> backing_paths_read(const Plan& plan);
/// Returns the destinations of the plan's stage-outs and checkpoints, and a cache's directory.
std::vector<Location> backing_paths_written(const Plan& plan);

}  // namespace cistern
