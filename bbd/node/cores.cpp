#include "bbd/node/cores.hpp"

#include <hwloc.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <filesystem>
#include <memory>

#include "common/base/text.hpp"
#include "common/base/units.hpp"
#include "common/system/posix.hpp"

namespace cistern::node {
namespace {

constexpr size_t kCoresWorthPinning = 8;

/// Cores that the machine does not have are passed over.
std::vector<uint32_t> cpus_of(const Topology& topology, std::span<const uint32_t> cores) {
  std::vector<uint32_t> cpus;
  for (const uint32_t core : cores) {
    if (core < topology.size()) std::ranges::copy(topology[core].cpus, std::back_inserter(cpus));
  }
  return cpus;
}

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
    hwloc_obj_t found = hwloc_get_obj_by_depth(machine, depth, index);
    Core& core = topology.emplace_back();
    core.numa_node = static_cast<uint32_t>(std::max(hwloc_bitmap_first(found->nodeset), 0));
    for (int cpu = hwloc_bitmap_first(found->cpuset); cpu >= 0;
         cpu = hwloc_bitmap_next(found->cpuset, cpu)) {
      core.cpus.push_back(static_cast<uint32_t>(cpu));
    }
  }
  return topology;
}

std::optional<uint32_t> numa_node_of(const std::string& directory, const std::string& sys) {
  struct stat info{};
  if (::stat(directory.c_str(), &info) != 0) return {};
  std::error_code unknown;
  std::filesystem::path device = std::filesystem::canonical(
      fmt::format("{}/dev/block/{}:{}", sys, major(info.st_dev), minor(info.st_dev)), unknown);
  // The nearest ancestor that says is the drive's PCI function.
  for (; device.has_relative_path(); device = device.parent_path()) {
    const auto text = read_file(device / "numa_node", kKiB);
    if (!text) continue;
    const auto node = parse_count(split(*text, '\n').front());
    return node ? std::optional(*node) : std::nullopt;
  }
  return {};
}

std::vector<uint32_t> cores_within(const Topology& topology, std::span<const uint32_t> cpus) {
  std::vector<uint32_t> cores;
  for (uint32_t core = 0; core < topology.size(); ++core) {
    if (std::ranges::find_first_of(topology[core].cpus, cpus) != topology[core].cpus.end())
      cores.push_back(core);
  }
  return cores;
}

Result<CoreSplit> split_cores(const Topology& topology, const CoreRequest& request) {
  std::vector<uint32_t> cores = request.job_cores;
  const std::vector<uint32_t> specialised = cpus_of(topology, request.specialised_cores);
  if (!specialised.empty()) return CoreSplit{specialised, cpus_of(topology, cores)};

  const size_t count = request.wanted.value_or(cores.size() >= kCoresWorthPinning ? 1 : 0);
  if (count == 0) return CoreSplit{};
  if (count >= cores.size()) {
    return fail(EINVAL,
                "cores={} leaves the tasks no CPU, as the job has {} here; ask for more with "
                "--exclusive or --cpus-per-task, or lower cores=",
                count, cores.size());
  }
  if (const uint32_t last = std::ranges::max(cores); last >= topology.size()) {
    if (!request.wanted) return CoreSplit{};
    return fail(EINVAL,
                "Slurm gave the job core {}, but the node has {}; compare slurm.conf with "
                "slurmd -C, or use cores=0",
                last, topology.size());
  }
  std::ranges::stable_partition(
      cores, [&](uint32_t core) { return topology[core].numa_node != request.device_numa_node; });
  return CoreSplit{cpus_of(topology, std::span(cores).last(count)),
                   cpus_of(topology, std::span(cores).first(cores.size() - count)), true};
}

}  // namespace cistern::node
