// Chooses the cores on which a job's worker runs on this node.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/base/result.hpp"

namespace cistern::node {

struct Core {
  /// The kernel's numbers of its hardware threads.
  std::vector<uint32_t> cpus;
  uint32_t numa_node = 0;
};

/// In topology order.
using Topology = std::vector<Core>;

/// Slurm numbers cores by hwloc too.
Result<Topology> read_topology();
/// Of the drive that holds a directory, if the kernel knows it.
std::optional<uint32_t> numa_node_of(const std::string& directory, const std::string& sys = "/sys");

/// The cores that any of these CPUs belong to.
std::vector<uint32_t> cores_within(const Topology& topology, std::span<const uint32_t> cpus);

struct CoreRequest {
  std::vector<uint32_t> job_cores;
  std::optional<uint32_t> wanted{};
  /// Those that the site keeps from all jobs.
  std::vector<uint32_t> specialised_cores{};
  std::optional<uint32_t> device_numa_node{};
};

struct CoreSplit {
  /// Empty if the worker is not to be pinned.
  std::vector<uint32_t> worker_cpus;
  std::vector<uint32_t> task_cpus;
  /// The worker's are the job's, and so will be the next job's.
  bool carved = false;
};

/// The worker gets the specialised cores or else, beside the device if it can, the job's last
/// `wanted` ones: by default one of eight or more, and none of fewer.
Result<CoreSplit> split_cores(const Topology& topology, const CoreRequest& request);

}  // namespace cistern::node
