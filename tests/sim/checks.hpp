// What must be true of a simulated buffer once its faults are over. Each check throws if it is not.
#pragma once

#include "tests/sim/workload.hpp"

namespace cistern::sim {

/// Syncs each file that cannot be read. If the sync reports lost writes, they are no longer
/// promised.
void collect_write_errors(Cluster& cluster, KernelCacheTimeouts& promises);
/// The namespace is a tree that holds every inode. What was synced is there, with contents that its
/// model accepts, and any other file has a start of its own bytes, or reads as EIO.
void check_files(Cluster& cluster, const KernelCacheTimeouts& promises);
/// Backing storage has those files, and the newest save. Every version there is whole.
void check_drain(Cluster& cluster, const KernelCacheTimeouts& promises);
/// A cache that has drained and its directory agree on every file.
void check_write_back(Cluster& cluster);
/// Each name in `out` has the last of what was `written` to it. After a `late` drain, what came
/// before that is beside it.
void check_rivalry(const fakes::Scratch& storage,
                   const std::map<std::string, std::vector<std::string>>& written, bool late);
/// Removing everything leaves no byte on any device.
void check_for_leaks(Cluster& cluster);

}  // namespace cistern::sim
