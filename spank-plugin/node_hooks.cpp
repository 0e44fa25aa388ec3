// Tells the node's bbd when a job begins and ends, and gives tasks their buffer.
#include <unistd.h>

#include <array>
#include <ctime>
#include <thread>

#include "common/base/text.hpp"
#include "common/control/buffer_protocol.hpp"
#include "common/control/client.hpp"
#include "common/plan/job_environment.hpp"
#include "common/plan/options.hpp"
#include "common/slurm/commands.hpp"
#include "common/system/affinity.hpp"
#include "spank-plugin/hook.hpp"

namespace cistern::spank {
namespace {

constexpr Duration kRestartTimeout = 10s;
/// Only a prolog that has taken this long asks whether slurmctld has restarted meanwhile.
constexpr std::time_t kLongPrologSeconds = 5;

/// Calls `ask` with bbd, and with whether the job is known to need it. Such a job waits for bbd to
/// restart. Any other must not even notice that bbd or the coordinator is down or stuck.
template <class Ask, class NeedsBbd>
auto ask_bbd(const Hook& hook, Ask ask, NeedsBbd needs_bbd) {
  const Client bbd("this node's bbd", join_path(run_directory(hook), kNodeSocketName));
  const Status alive = bbd.ask(Ping{}, kPromptTimeout);
  auto answer = alive ? ask(bbd, false) : alive.error();
  if (answer.code() != ENOTCONN) return answer;
  if (!needs_bbd()) return decltype(answer){};
  for (const Instant deadline = deadline_in(kRestartTimeout);; std::this_thread::sleep_for(200ms)) {
    answer = ask(bbd, true);
    if (answer.code() != ENOTCONN || std::chrono::steady_clock::now() >= deadline) return answer;
  }
}

/// Returns the run that a prolog or an epilog is for. `if_unknown` is the default restart count.
BufferId run_of(const Hook& hook, uint32_t if_unknown) {
  const auto restarts = parse_count(environment_variable("SLURM_JOB_RESTART_COUNT"));
  return {hook.item(S_JOB_ID), restarts ? *restarts : if_unknown};
}

/// bbd's reply to GetTaskSetup. slurmstepd asks once for a step, and each task inherits the reply.
Result<std::optional<TaskSetup>>& step_buffer() {
  static Result<std::optional<TaskSetup>> buffer;
  return buffer;
}

std::string job_variable(const Hook& hook, const char* name) {
  std::vector<char> value(128 * kKiB);  // Linux passes on no longer variable.
  spank_getenv(hook.spank, name, value.data(), static_cast<int>(value.size()));
  return value.data();
}

/// Removes the variables of another job's buffer, and sets the library to preload, if any.
void replace_inherited_buffer(const Hook& hook, const std::string& preload) {
  const char* const* environment = nullptr;
  spank_get_item(hook.spank, S_JOB_ENV, &environment);
  for (const std::string& name : buffer_variables_in(environment))
    spank_unsetenv(hook.spank, name.c_str());
  const std::string inherited = job_variable(hook, kPreloadVariable);
  const std::string preloads = preloads_with(inherited, preload);
  if (preloads == inherited) return;
  preloads.empty() ? spank_unsetenv(hook.spank, kPreloadVariable)
                   : spank_setenv(hook.spank, kPreloadVariable, preloads.c_str(), 1);
}

bool script_has_directives(const Hook& hook) {
  int count = 0;
  const char* const* words = nullptr;
  if (hook.item(S_JOB_STEPID) != SLURM_BATCH_SCRIPT ||
      spank_get_item(hook.spank, S_JOB_ARGV, &count, &words) != ESPANK_SUCCESS || count < 1) {
    return false;
  }
  const auto script = read_file(words[0], kMaxScriptBytes);
  return script && mentions_directives(*script);
}

bool record_asks_for_buffer(const Hook& hook) {
  const auto text = job_fields(hook.item(S_JOB_ID), {"BurstBuffer"});
  if (!text) return false;
  const auto carried = carry_slurm_text(text->front());
  return !carried || !carried->empty();
}

/// Fetches the script from slurmctld, since a prolog is not given it.
bool stored_script_has_directives(const Hook& hook) {
  const auto script =
      ask_slurm({"scontrol", "write", "batch_script", std::to_string(hook.item(S_JOB_ID)), "-"});
  return script && mentions_directives(*script);
}

bool step_expects_buffer(const Hook& hook) {
  return job_variable(hook, kJobIdVariable) == std::to_string(hook.item(S_JOB_ID)) ||
         !job_variable(hook, kHasOptionsVariable).empty() || script_has_directives(hook) ||
         record_asks_for_buffer(hook);
}

/// Returns a variable of the job's control environment. It works only in a prolog.
std::string control_variable(const char* name) {
  return environment_variable(fmt::format("SPANK_{}", name).c_str());
}

/// By now Slurm has opened the job's output, and has emptied it if it is going to.
void print_opening_notices(const Hook& hook, const TaskSetup& task_setup) {
  const bool is_first = task_setup.has_script
                            ? hook.item(S_JOB_STEPID) == SLURM_BATCH_SCRIPT
                            : hook.item(S_JOB_STEPID) == 0 && hook.item(S_TASK_GLOBAL_ID) == 0;
  if (!is_first || task_setup.opening.empty()) return;
  std::ignore = ::write(task_setup.has_script ? STDOUT_FILENO : STDERR_FILENO,
                        task_setup.opening.data(), task_setup.opening.size());
}

/// True if Slurm has forgotten that the job waits for this prolog, and would leave it for hours.
bool is_forgotten(uint32_t job, pid_t slurmd, std::time_t began) {
  // In 24.11, a reconfiguration replaces slurmd, and the new one never hears of the prolog's end.
  if (::getppid() != slurmd) return true;
  // slurmctld keeps the deferred launch of a batch script in its memory alone.
  if (std::time(nullptr) - began < kLongPrologSeconds || !has_controller_started_since(began))
    return false;
  const auto flag = job_fields(job, {"BatchFlag"});
  return flag && flag->front() != "0";
}

}  // namespace

Status prolog(const Hook& hook) {
  BeginJob request{run_of(hook, 0), hook.item(S_JOB_UID), control_variable(kOptionsVariable),
                   parse_submission_info(control_variable(kSubmissionInfoVariable))};
  const auto has_buffer = [&] {
    return !request.options.empty() || record_asks_for_buffer(hook) ||
           stored_script_has_directives(hook);
  };
  const pid_t slurmd = ::getppid();
  const std::time_t began = std::time(nullptr);
  Status begun = ask_bbd(
      hook,
      [&](const Client& bbd, bool needs_bbd) {
        request.waits_for_coordinator = needs_bbd;
        return bbd.ask_until_true(request);
      },
      // A job with a dependency needs bbd too, since the job that it follows may still be draining.
      [&] { return !request.submission_info.dependency.empty() || has_buffer(); });
  if (is_forgotten(request.id.job, slurmd, began)) {
    if (!requeue_job(request.id.job)) TRY(cancel_running_job(request.id.job));
    return fail(ECANCELED, "Slurm was restarted during the prolog of job {}", request.id.job);
  }
  // A job that may not be requeued goes on, and its tasks are told why they cannot run.
  if (!begun && has_buffer()) std::ignore = requeue_job(request.id.job);
  return begun;
}

Status epilog(const Hook& hook) {
  const EndJob request{run_of(hook, UINT32_MAX)};
  const std::string root = job_root(run_directory(hook), request.id.job);
  return ask_bbd(
      hook, [&](const Client& bbd, bool) { return bbd.ask_until_true(request); },
      [&] { return ::access(root.c_str(), F_OK) == 0; });
}

Status user_init(const Hook& hook) {
  if (hook.item(S_JOB_STEPID) == SLURM_EXTERN_CONT) return kDone;
  step_buffer() = ask_bbd(
      hook, [&](const Client& bbd, bool) { return bbd.ask(GetTaskSetup{hook.item(S_JOB_ID)}); },
      [&] { return step_expects_buffer(hook); });
  return kDone;
}

Status task_init_privileged(const Hook& hook) {
  if (!step_buffer() || !*step_buffer()) return kDone;
  if (const Status shown = show_buffer_in_container(hook); !shown) step_buffer() = shown.error();
  return kDone;
}

Status task_init(const Hook& hook) {
  TRY_LET(task_setup, step_buffer());
  if (job_variable(hook, kPrivateSiteJobVariable) == std::to_string(hook.item(S_JOB_ID)))
    return task_setup ? keep_off_worker_cpus(*task_setup) : kDone;
  if (!task_setup) {
    // A job submitted from inside another inherits the variables of that one's buffer.
    if (job_variable(hook, kJobIdVariable).empty()) return kDone;
    replace_inherited_buffer(hook, "");
    spank_unsetenv(hook.spank, kJobIdVariable);
    return kDone;
  }
  print_opening_notices(hook, *task_setup);
  replace_inherited_buffer(hook, task_setup->preload);
  std::vector<Variable> variables = task_setup->variables;
  variables.push_back({kJobIdVariable, std::to_string(hook.item(S_JOB_ID))});
  for (const auto& [name, value] : variables) {
    if (spank_setenv(hook.spank, name.c_str(), value.c_str(), 1) != ESPANK_SUCCESS) {
      return fail(EIO, "cannot set {}", name);
    }
  }
  return keep_off_worker_cpus(*task_setup);
}

}  // namespace cistern::spank
