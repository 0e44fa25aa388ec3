// Divides a job's cores on this node between its worker and its tasks.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "common/result.hpp"

namespace cistern::node {

/// For each core, in topology order, the kernel's numbers of its hardware threads.
using Topology = std::vector<std::vector<uint32_t>>;

/// Slurm numbers cores by hwloc too.
Result<Topology> read_topology();

/// The cores that any of these CPUs belong to.
std::vector<uint32_t> cores_within(const Topology& topology, std::span<const uint32_t> cpus);

struct CoreSplit {
  /// Empty if the worker is not to be pinned.
  std::vector<uint32_t> worker_cpus;
  std::vector<uint32_t> task_cpus;
};

/// The worker gets the job's last `wanted` cores: by default one of eight or more, and none of
/// fewer.
Result<CoreSplit> split_cores(const Topology& topology, std::span<const uint32_t> job_cores,
                              std::optional<uint32_t> wanted);

}  // namespace cistern::node
