// Reads the lists in Slurm's record of a job.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace cistern::coordinator {

/// Spells out a list such as "0-2,5".
std::vector<uint32_t> numbers_in(std::string_view list);

/// The GPUs' indices in a node's GRES, such as "cistern(CNT:64),gpu:a100:3(IDX:0-1,3)".
std::vector<std::string> gpus_in(std::string_view gres);

/// For a node's list such as "gpu:4(S:0,1),cistern:10K". Empty if it lacks that GRES.
std::string count_in(std::string_view list, std::string_view gres);
/// The same list with another count, as `scontrol update` takes it.
std::string with_count(std::string_view list, std::string_view gres, std::string_view count);

struct CpuLine {
  /// Such as "n[1-2]".
  std::string nodes;
  std::vector<uint32_t> cpus;
};
/// The lines like "Nodes=n[1-2] CPU_IDs=0-3 Mem=0" that `scontrol --details show job` prints.
std::vector<CpuLine> cpu_lines_in(std::string_view shown);

}  // namespace cistern::coordinator
