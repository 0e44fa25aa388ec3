// Finds the file that a batch script's output goes to. Slurm reports only the pattern.
#pragma once

#include <string>
#include <string_view>

#include "common/plan/plan.hpp"

namespace cistern::coordinator {

/// Expands `pattern`, the value of sbatch's --output or else empty, as slurmd does on `batch_host`.
std::string output_path(std::string_view pattern, const JobFacts& job, std::string_view batch_host);

}  // namespace cistern::coordinator
