// A node's decisions: cores, room and cgroups.
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <filesystem>

#include "bbd/node/cgroup.hpp"
#include "bbd/node/cores.hpp"
#include "bbd/node/pool_space.hpp"
#include "tests/catch.hpp"
#include "tests/fakes/fake_buffer.hpp"

namespace cistern::node {
namespace {

using Cpus = std::vector<uint32_t>;
using fakes::must;

/// Two NUMA nodes of four cores, each with two threads.
Topology machine() {
  Topology topology;
  for (uint32_t core = 0; core < 8; ++core) topology.push_back({{core, core + 8}, core / 4});
  return topology;
}

TEST_CASE("A worker gets whole cores from the end of the job's own") {
  const Cpus some{1, 2, 5};
  CHECK(split_cores(machine(), {some, 1})->worker_cpus == Cpus{5, 13});
  CHECK(split_cores(machine(), {some, 1})->task_cpus == Cpus{1, 9, 2, 10});
  CHECK(split_cores(machine(), {some, 3}).code() == EINVAL);
  CHECK(split_cores(machine(), {some})->worker_cpus.empty());
  CHECK(split_cores(machine(), {{0, 1, 2, 3, 4, 5, 6, 7}})->worker_cpus == Cpus{7, 15});
}

TEST_CASE("A worker prefers the site's specialised cores, and then those beside its device") {
  const CoreSplit specialised = must(split_cores(machine(), {{1}, 1, {3, 7}, 0}));
  CHECK(specialised.worker_cpus == Cpus{3, 11, 7, 15});
  CHECK(specialised.task_cpus == Cpus{1, 9});
  CHECK(split_cores(machine(), {{1, 2, 5}, 1, {}, 0})->worker_cpus == Cpus{2, 10});
  CHECK(split_cores(machine(), {{1, 5, 6}, 2, {}, 0})->worker_cpus == Cpus{6, 14, 1, 9});
}

TEST_CASE("A device's NUMA node is that of its PCI function") {
  const fakes::Scratch sys;
  struct stat place{};
  REQUIRE(::stat((sys / "").c_str(), &place) == 0);
  CHECK_FALSE(numa_node_of(sys / "", sys / ""));
  sys.put("devices/pci/nvme/nvme0n1/p1/size", "");
  sys.put("dev/block/other", "");
  std::filesystem::create_symlink(
      "../../devices/pci/nvme/nvme0n1/p1",
      sys / fmt::format("dev/block/{}:{}", major(place.st_dev), minor(place.st_dev)));
  sys.put("devices/pci/numa_node", "1\n");
  CHECK(numa_node_of(sys / "", sys / "") == 1U);
  sys.put("devices/pci/numa_node", "-1\n");
  CHECK_FALSE(numa_node_of(sys / "", sys / ""));
}

TEST_CASE("A buffer waits only for room that will come") {
  const std::vector<Occupant> occupants{{1, 30, 10, false}, {2, 50, 50, true}};
  CHECK(check_space(20, {100, 1000}, occupants));
  CHECK(check_space(70, {100, 1000}, occupants).error().message ==
        "the undrained data of job 2 takes the room");
  CHECK(check_space(71, {100, 1000}, occupants).code() == ENOSPC);
  // Others have filled the device, and job 1 has yet to write 20.
  CHECK(check_space(5, {100, 25}, occupants));
  CHECK(check_space(55, {100, 25}, occupants).code() == EAGAIN);
  CHECK(check_space(56, {100, 25}, occupants).code() == ENOSPC);
}

TEST_CASE("A worker's cgroup has its limit and can lower its priority, under either version") {
  const fakes::Scratch root;
  const BufferId id{7, 1};
  CHECK(Cgroup(root / "", id).confine(42, std::nullopt));
  CHECK(Cgroup(root / "", id).confine(42, kGiB).code() == ENOTSUP);

  const bool unified = GENERATE(false, true);
  if (unified) {
    root.put("cgroup.controllers", "cpu memory");
  } else {
    root.put("memory/memory.limit_in_bytes", "");
    root.put("cpu/cpu.shares", "");
  }
  const std::string memory = unified ? "cistern-7.1/" : "memory/cistern-7.1/";
  const std::string limit = memory + (unified ? "memory.max" : "memory.limit_in_bytes");
  const Cgroup group(root / "", id);
  must(group.confine(42, kGiB));
  CHECK(root.get(memory + "cgroup.procs") == "42");
  CHECK(root.get(limit) == "1073741824");
  must(group.confine(43, std::nullopt));
  CHECK(root.get(limit) == (unified ? "max" : "-1"));
  must(group.lower_priority());
  CHECK(root.get(unified ? "cistern-7.1/cpu.weight" : "cpu/cistern-7.1/cpu.shares") ==
        (unified ? "10" : "102"));
}

}  // namespace
}  // namespace cistern::node
