// Keeps a job's steps from inheriting the buffer's GRES, for which they would wait on each other.
//
// A step that names no GRES inherits all of its job's, and one that names any inherits none. So for
// the first kind, srun is made to name the job's others and none of ours.
#include <algorithm>
#include <cstdlib>

#include "common/posix.hpp"
#include "common/text.hpp"
#include "common/units.hpp"
#include "spank-plugin/hook.hpp"

namespace cistern::spank {
namespace {

constexpr const char* kStepGres = "SLURM_GRES";

bool& is_withholding() {
  static bool withholding = false;
  return withholding;
}

/// srun has not read its options yet. A word of the user's own program may count too, which costs
/// that step no more than its turn.
bool names_gres() {
  for (const char* name : {kStepGres, "SLURM_GPUS", "SLURM_GPUS_PER_NODE", "SLURM_GPUS_PER_SOCKET",
                           "SLURM_GPUS_PER_TASK"}) {
    if (!environment_variable(name).empty()) return true;
  }
  return std::ranges::any_of(command_line(), [](std::string_view word) {
    return word.starts_with("-G") || word.starts_with("--gpus") || word.starts_with("--jobid") ||
           (word.starts_with("--") && word.find("gres/") != std::string_view::npos);
  });
}

}  // namespace

Status withhold_gres(const Hook& /*hook*/) {
  const std::string id = environment_variable("SLURM_JOB_ID");
  const auto number = parse_count(id);
  // Under salloc, only slurmctld knows whether there is a buffer.
  const bool in_plain_job =
      !environment_variable("SLURMD_NODENAME").empty() && environment_variable(kJobMark) != id;
  if (spank_context() != S_CTX_LOCAL || !number || in_plain_job || names_gres()) return kDone;
  const auto job = load_job(*number);
  if (!job || job->tres_per_node == nullptr) return kDone;

  std::vector<std::string> wanted;
  for (std::string_view entry : split(job->tres_per_node, ',')) {
    if (entry.starts_with("gres")) entry.remove_prefix(sizeof "gres");
    const bool ours = entry.starts_with("cistern");
    wanted.push_back(ours ? fmt::format("{}:0", entry.substr(0, entry.find_first_of(":=")))
                          : std::string(entry));
    is_withholding() = is_withholding() || ours;
  }
  if (is_withholding()) ::setenv(kStepGres, join(wanted, ",").c_str(), 1);
  return kDone;
}

Status forget_withheld_gres(const Hook& /*hook*/) {
  if (is_withholding()) ::unsetenv(kStepGres);
  return kDone;
}

}  // namespace cistern::spank
