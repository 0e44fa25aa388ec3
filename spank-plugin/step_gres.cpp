// Keeps a job's steps from inheriting the buffer's GRES, for which they would wait on each other.
//
// A step that names no GRES inherits all of its job's, and one that names any inherits none. So for
// the first kind, srun is made to name the job's others and none of ours.
#include <algorithm>
#include <cstdlib>

#include "common/base/text.hpp"
#include "common/base/units.hpp"
#include "common/slurm/commands.hpp"
#include "common/system/posix.hpp"
#include "spank-plugin/hook.hpp"

namespace cistern::spank {
namespace {

constexpr const char* kStepGres = "SLURM_GRES";

std::vector<const char*>& variables_set() {
  static std::vector<const char*> variables;
  return variables;
}

/// Sets a variable until forget_withheld_gres(), which runs once srun has read its options.
void set_temporarily(const char* variable, const std::string& value) {
  ::setenv(variable, value.c_str(), 1);
  variables_set().push_back(variable);
}

/// The entries of a list such as "gres:gpu:2,gres/cistern=10", without "gres:" or "gres/".
std::vector<std::string> gres_in(std::string_view list) {
  std::vector<std::string> entries;
  for (const std::string_view entry : split(list, ','))
    entries.emplace_back(entry.starts_with("gres") ? entry.substr(sizeof "gres") : entry);
  return entries;
}

/// True if the step names a GRES itself. srun has not read its options yet, so this looks at the
/// command line. An argument of the user's program may match too, but at worst that step then waits
/// for the others.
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
  const bool in_plain_job = !environment_variable("SLURMD_NODENAME").empty() &&
                            environment_variable(kJobIdVariable) != id;
  if (spank_context() != S_CTX_LOCAL || !number || in_plain_job || names_gres()) return kDone;
  const auto requests =
      job_fields(*number, {"tres-per-node", "tres-per-job", "tres-per-socket", "tres-per-task"});
  if (!requests || requests->front().find("cistern") == std::string::npos) return kDone;

  std::vector<std::string> wanted;
  for (const std::string& entry : gres_in(requests->front())) {
    const bool ours = entry.starts_with("cistern");
    wanted.push_back(ours ? fmt::format("{}:0", entry.substr(0, entry.find_first_of(":=")))
                          : entry);
  }
  set_temporarily(kStepGres, join(wanted, ","));
  // sbatch would have set these, and slurmrestd does not.
  for (size_t field = 0;
       const char* variable : {"SLURM_GPUS", "SLURM_GPUS_PER_SOCKET", "SLURM_GPUS_PER_TASK"}) {
    for (std::string entry : gres_in(requests->at(++field))) {
      std::ranges::replace(entry, '=', ':');
      if (entry == "gpu") set_temporarily(variable, "1");
      if (entry.starts_with("gpu:")) set_temporarily(variable, entry.substr(sizeof "gpu"));
    }
  }
  return kDone;
}

Status forget_withheld_gres(const Hook& /*hook*/) {
  for (const char* variable : std::exchange(variables_set(), {})) ::unsetenv(variable);
  return kDone;
}

}  // namespace cistern::spank
