// The simulator's fault scenarios. Each throws if a check of checks.hpp fails.
//
// A scenario never frees its cluster, so main.cpp runs each in a process of its own.
#pragma once

#include <cstdint>

namespace cistern::sim {

/// Runs one random scenario. The seed chooses the buffer's settings, the work on every node, and
/// the faults that are injected meanwhile. Every 19th seed instead has two jobs drain to one
/// directory.
void run_seed(uint32_t seed);

/// Runs a fixed job that writes, renames across shards, saves and drains. The node that makes the
/// job's I/O step number `step`, counted from 1, dies there. It loses power or, if `for_good`, is
/// lost with its device. Returns false if the job has fewer steps.
bool crash_at(uint32_t step, bool for_good);

}  // namespace cistern::sim
