// One job on buffers of several sizes, to see what grows with the number of nodes.
#pragma once

#include <cstdint>
#include <vector>

namespace cistern::sim {

/// Prints what each phase costs. Throws if a node's share of the messages more than doubles from
/// the first size on, or the busiest node's grows over twice as fast as the nodes do.
void compare_sizes(const std::vector<uint32_t>& sizes);

}  // namespace cistern::sim
