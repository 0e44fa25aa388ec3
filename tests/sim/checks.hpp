// What must be true of a simulated buffer once its faults are over. Each check throws if it is not.
#pragma once

#include "tests/sim/workload.hpp"

namespace cistern::sim {

/// The namespace is a tree that holds every inode. What was synced is there, with contents that its
/// model accepts, and any other file has a start of its own bytes, or reads as EIO.
void check_files(Cluster& cluster, const Promises& promises);
/// Backing storage has those files, and the newest save. Every version there is whole.
void check_drain(Cluster& cluster, const Promises& promises);
/// A cache that has drained and its directory agree on every file.
void check_write_back(Cluster& cluster);
/// Removing everything leaves no byte on any device.
void check_for_leaks(Cluster& cluster);

}  // namespace cistern::sim
