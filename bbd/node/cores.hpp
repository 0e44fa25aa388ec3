// Chooses the cores on which a job's worker runs on this node.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/base/result.hpp"

namespace cistern::node {

struct Core {
  /// The kernel's numbers for the core's hardware threads.
  std::vector<uint32_t> cpus;
  uint32_t numa_node = 0;
};

/// The node's cores in topology order, so that a core's index is its number in Slurm.
using Topology = std::vector<Core>;

/// Reads the node's cores through hwloc, by which Slurm numbers them too.
Result<Topology> read_topology();
/// Returns the NUMA node of the drive that holds a directory, if the kernel knows it.
std::optional<uint32_t> numa_node_of(const std::string& directory, const std::string& sys = "/sys");

/// Returns the cores that any of these CPUs belong to.
std::vector<uint32_t> cores_within(const Topology& topology, std::span<const uint32_t> cpus);

/// The inputs of split_cores().
struct CoreRequest {
  std::vector<uint32_t> job_cores;
  /// How many cores the job's cores= gives the worker, if it says.
  std::optional<uint32_t> wanted{};
  /// The cores that the site keeps from all jobs.
  std::vector<uint32_t> specialised_cores{};
  std::optional<uint32_t> device_numa_node{};
};

/// The CPUs of the worker and of the job's tasks, by the kernel's numbers. It is stored in the
/// ledger.
struct CoreSplit {
  /// Empty if the worker is not to be pinned.
  std::vector<uint32_t> worker_cpus;
  std::vector<uint32_t> task_cpus;
  /// The worker's CPUs were taken from the job's, so Slurm will give them to the next job.
  bool taken_from_job = false;
};

/// Gives the worker the specialised cores, if there are any. Otherwise it gets the job's last
/// `wanted` cores, on the device's NUMA node if possible. The default is one core if the job has
/// eight or more, and otherwise none. EINVAL if the tasks would be left no core, or if `wanted` is
/// set and Slurm names a core that the node lacks.
Result<CoreSplit> split_cores(const Topology& topology, const CoreRequest& request);

}  // namespace cistern::node
