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

}  // namespace cistern::coordinator
