// What is read from the output of Slurm's commands.
#include "bbd/coordinator/slurm/slurm_lists.hpp"
#include "tests/catch.hpp"

namespace cistern::coordinator::slurm_text {
namespace {

TEST_CASE("A job's CPUs are read from scontrol's details") {
  const std::vector<CpuLine> lines = cpu_lines_in(
      "JobId=7 JobName=Nodes=n9 CPU_IDs=9\n   NumNodes=3 NumCPUs=7\n   JOB_GRES=gpu:2\n"
      "     Nodes=n[1-2] CPU_IDs=0-1,4 Mem=0 GRES=gpu:1(IDX:0)\n     Nodes=n3 CPU_IDs=5 Mem=0 "
      "GRES=\n");
  REQUIRE(lines.size() == 2);
  CHECK(lines[0].nodes == "n[1-2]");
  CHECK(lines[0].cpus == std::vector<uint32_t>{0, 1, 4});
  CHECK(lines[1].cpus == std::vector<uint32_t>{5});
}

TEST_CASE("One count in a node's GRES changes, and the others stay") {
  const std::string list = "gpu:a100:4(S:0,1),cistern:10K,cistern_slow:7";
  CHECK(count_in(list, "cistern") == "10K");
  CHECK(count_in(list, "nic").empty());
  CHECK(with_count(list, "cistern", "0") == "gpu:a100:4,cistern_slow:7,cistern:0");
  CHECK(with_count("", "cistern", "5") == "cistern:5");
}

}  // namespace
}  // namespace cistern::coordinator::slurm_text
