// Resolves the symbolic links in a plan's paths on backing storage, so that the coordinator can
// tell when two jobs name the same place by different paths.
//
// A worker does this because only it has the user's rights: the file server may squash root.
#pragma once

#include "common/control/buffer_state.hpp"

namespace cistern::worker {

/// Returns an Alias for each path that the plan reads or writes and that passes through a symbolic
/// link. Blocks on backing storage, so call it on a pool's thread.
std::vector<Alias> find_aliases(const Plan& plan);

}  // namespace cistern::worker
