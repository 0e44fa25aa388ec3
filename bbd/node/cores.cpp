#include "bbd/node/cores.hpp"

#include <hwloc.h>

#include <algorithm>
#include <memory>

namespace cistern::node {
namespace {

constexpr size_t kCoresWorthPinning = 8;

}  // namespace

Result<Topology> read_topology() {
  hwloc_topology_t machine = nullptr;
  if (hwloc_topology_init(&machine) != 0) return fail_errno("cannot read the CPU topology");
  const std::unique_ptr<hwloc_topology, void (*)(hwloc_topology_t)> owned(machine,
                                                                          hwloc_topology_destroy);
  hwloc_topology_set_flags(machine, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
  if (hwloc_topology_load(machine) != 0) return fail_errno("cannot read the CPU topology");

  Topology topology;
  const int depth = hwloc_get_type_or_below_depth(machine, HWLOC_OBJ_CORE);
  for (unsigned index = 0; index < hwloc_get_nbobjs_by_depth(machine, depth); ++index) {
    const hwloc_const_cpuset_t threads = hwloc_get_obj_by_depth(machine, depth, index)->cpuset;
    std::vector<uint32_t>& cpus = topology.emplace_back();
    for (int cpu = hwloc_bitmap_first(threads); cpu >= 0; cpu = hwloc_bitmap_next(threads, cpu)) {
      cpus.push_back(static_cast<uint32_t>(cpu));
    }
  }
  return topology;
}

std::vector<uint32_t> cores_within(const Topology& topology, std::span<const uint32_t> cpus) {
  std::vector<uint32_t> cores;
  for (uint32_t core = 0; core < topology.size(); ++core) {
    if (std::ranges::find_first_of(topology[core], cpus) != topology[core].end())
      cores.push_back(core);
  }
  return cores;
}

Result<CoreSplit> split_cores(const Topology& topology, std::span<const uint32_t> job_cores,
                              std::optional<uint32_t> wanted) {
  const size_t count = wanted.value_or(job_cores.size() >= kCoresWorthPinning ? 1 : 0);
  CoreSplit split;
  if (count == 0) return split;
  if (count >= job_cores.size()) {
    return fail(EINVAL,
                "cores={} leaves the tasks no CPU, as the job has {} here; ask for more with "
                "--exclusive or --cpus-per-task, or lower cores=",
                count, job_cores.size());
  }
  for (size_t index = 0; index < job_cores.size(); ++index) {
    if (job_cores[index] >= topology.size()) {
      if (!wanted) return CoreSplit{};
      return fail(EINVAL,
                  "Slurm gave the job core {}, but the node has {}; compare slurm.conf with "
                  "slurmd -C, or use cores=0",
                  job_cores[index], topology.size());
    }
    const std::vector<uint32_t>& cpus = topology[job_cores[index]];
    auto& side = index + count >= job_cores.size() ? split.worker_cpus : split.task_cpus;
    side.insert(side.end(), cpus.begin(), cpus.end());
  }
  return split;
}

}  // namespace cistern::node
