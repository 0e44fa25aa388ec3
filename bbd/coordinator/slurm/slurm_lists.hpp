// Parses the lists of CPUs and GRES that Slurm gives as text for jobs and nodes.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace cistern::coordinator {

/// Expands a list such as "0-2,5".
std::vector<uint32_t> numbers_in(std::string_view list);

/// Returns the GPUs' indices in a node's GRES, such as "cistern(CNT:64),gpu:a100:3(IDX:0-1,3)".
std::vector<std::string> gpus_in(std::string_view gres);

/// Returns the count of `gres` in a node's list such as "gpu:4(S:0,1),cistern:10K", or "" if the
/// list lacks that GRES.
std::string count_in(std::string_view list, std::string_view gres);
/// Returns a node's list with another count for `gres`, as `scontrol update` takes it.
std::string with_count(std::string_view list, std::string_view gres, std::string_view count);

/// The CPUs that a job has on each of some nodes.
struct CpuLine {
  /// A node list such as "n[1-2]".
  std::string nodes;
  std::vector<uint32_t> cpus;
};
/// Parses the lines like "Nodes=n[1-2] CPU_IDs=0-3 Mem=0" that `scontrol --details show job`
/// prints.
std::vector<CpuLine> cpu_lines_in(std::string_view shown);

}  // namespace cistern::coordinator
