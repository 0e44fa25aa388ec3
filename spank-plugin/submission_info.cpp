// Sends a job's SubmissionInfo along with it, and makes `sbatch --wait` wait for the stage-out.
#include "common/control/submission_info.hpp"

#include <dlfcn.h>
#include <sys/random.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "common/async/clock.hpp"
#include "common/base/text.hpp"
#include "common/base/units.hpp"
#include "common/system/posix.hpp"
#include "common/system/process.hpp"
#include "spank-plugin/hook.hpp"

namespace cistern::spank {
namespace {

/// sbatch and srun set it from their options, wherever those were written.
constexpr const char* kDependencyVariable = "SLURM_JOB_DEPENDENCY";

struct Submission {
  uint64_t number = 0;
  Instant time{};
};

Submission& own_submission() {
  static Submission submission;
  return submission;
}

std::string dependency_given() {
  if (!is_program("salloc")) return environment_variable(kDependencyVariable);
  const std::string text = value_of_option("--dependency");
  return text.empty() ? value_of_option("-d") : text;
}

bool waits_for_job() {
  return !is_program("sbatch") || std::getenv("SBATCH_WAIT") != nullptr ||
         std::ranges::any_of(command_line(), [](std::string_view word) {
           return word == "--wait" || word.starts_with("-W") || word == "-QW";
         });
}

/// The plugin is in PREFIX/lib/cistern.
std::string path_of_bbctl() {
  Dl_info plugin{};
  ::dladdr(&own_submission(), &plugin);
  return parent_of(plugin.dli_fname) + "/../../bin/bbctl";
}

/// sbatch returns from its wait when the job's script ends. It sleeps for two seconds before its
/// first look, so one that exits sooner has not waited. Only jobs that have ended are waited for.
void await_stage_out(int status, void* /*unused*/) noexcept try {
  if (std::chrono::steady_clock::now() - own_submission().time < 2s) return;
  std::fflush(nullptr);
  const auto bbctl = start_process(
      {path_of_bbctl(), "slurm", "wait", "--submission", std::to_string(own_submission().number)});
  if (bbctl && wait_for_exit(*bbctl) != 0 && status == 0) ::_exit(1);
} catch (const std::exception& error) {
  slurm_error("cistern: %s", error.what());
}

}  // namespace

Status forget_inherited_dependency(const Hook& hook) {
  if (spank_remote(hook.spank) == 0 && is_program("sbatch")) ::unsetenv(kDependencyVariable);
  return kDone;
}

Status send_submission_info(const Hook& hook) {
  if (spank_remote(hook.spank) != 0 || !starts_a_job()) return kDone;
  Submission& submission = own_submission();
  if (is_program("sbatch") && submission.number == 0) {  // Slurm calls once for each job component.
    if (::getrandom(&submission.number, sizeof submission.number, 0) < 0)
      return fail_errno("cannot draw a random number");
    submission.time = std::chrono::steady_clock::now();
    ::on_exit(await_stage_out, nullptr);
  }
  const auto submitter = parse_count(environment_variable("SLURM_JOB_ID"));
  const SubmissionInfo submission_info{
      submission.number, submitter && !waits_for_job() ? *submitter : 0, dependency_given()};
  spank_job_control_setenv(hook.spank, kSubmissionInfoVariable, to_string(submission_info).c_str(),
                           1);
  return kDone;
}

}  // namespace cistern::spank
