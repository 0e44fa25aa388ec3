// The places on backing storage that a plan reads and writes. A place includes all that is below
// it.
#pragma once

#include "common/plan/location.hpp"
#include "common/plan/plan.hpp"

namespace cistern {

/// Only its user may read a list, so a list counts as naming the root. A source with wildcards
/// counts as naming the directory above the first.
std::vector<Location> places_read(const Plan& plan);
std::vector<Location> places_written(const Plan& plan);

}  // namespace cistern
