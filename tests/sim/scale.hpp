// Runs one job on simulated buffers of several sizes, to see what grows with the number of nodes.
// This is `simulate --scale`.
#pragma once

#include <cstdint>
#include <vector>

namespace cistern::sim {

/// Runs the job on each of those numbers of nodes, with a mirror and with parity, and prints what
/// each phase costs. Throws if the mean messages or peers of a node are more than twice those at
/// the first size, or if the busiest node's messages grow over twice as fast as the nodes do.
void compare_sizes(const std::vector<uint32_t>& sizes);

}  // namespace cistern::sim
