// Finds where a plan's paths lead, so that the coordinator can tell when two jobs name one place.
//
// A worker does this because only it has the user's rights: root may be squashed.
#pragma once

#include "common/control/buffer_state.hpp"

namespace cistern::worker {

/// One for each place that has a symbolic link on its way. Blocks on backing storage.
std::vector<Alias> find_aliases(const Plan& plan);

}  // namespace cistern::worker
