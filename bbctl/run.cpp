// bbctl run: a command with a buffer, through a private coordinator, bbd and worker, on this
// machine or on the nodes of an allocation.
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "bbctl/commands.hpp"
#include "bbctl/kept_runs.hpp"
#include "bbctl/output/words.hpp"
#include "bbctl/progress.hpp"
#include "bbctl/report.hpp"
#include "bbctl/signal_relay.hpp"
#include "bbctl/site.hpp"
#include "bbctl/submission.hpp"
#include "common/base/text.hpp"
#include "common/encoding/record_file.hpp"
#include "common/plan/job_environment.hpp"
#include "common/plan/parser.hpp"
#include "common/site/private_site.hpp"
#include "common/system/affinity.hpp"
#include "common/system/process.hpp"

namespace cistern::bbctl {
namespace {

constexpr int kCannotExecute = 126;
constexpr int kNotFound = 127;

/// Returns the node list of the allocation that the buffer is to span. It is empty if the buffer is
/// for this machine alone: outside an allocation, in an allocation of only this machine, and in a
/// task of a step, where each task gets a buffer of its own.
std::string allocated_nodes() {
  const std::string nodes = environment_variable("SLURM_JOB_NODELIST");
  const auto step = parse_count(environment_variable("SLURM_STEP_ID"));
  constexpr uint32_t kFirstSpecialStep = 0xFFFF'FFF0;  // Such as the shell of salloc.
  const bool in_task = step && *step < kFirstSpecialStep;
  return in_task || nodes == environment_variable("SLURMD_NODENAME") ? "" : nodes;
}

/// Each --bb is one line, so "line 2" in a message is the second of them.
Result<Plan> plan_of(const RunOptions& options, const std::string& device) {
  std::string script;
  bool has_buffer = false;
  for (const std::string& directive : options.directives) {
    if (directive.find('\n') != std::string::npos || trim(directive).starts_with('#')) {
      return fail(EINVAL, "--bb takes one directive, without its #BB: not {}", quote(directive));
    }
    script += fmt::format("#BB {}\n", directive);
    const std::string verb = lowercase(trim(directive));
    has_buffer = has_buffer || verb.starts_with("buffer") || verb.starts_with("jobdw");
  }
  if (!has_buffer && !allocated_nodes().empty() &&
      environment_variable("SLURMD_NODENAME").empty()) {
    return fail(EINVAL,
                "the nodes' free space is unknown from here; add --bb 'buffer capacity=SIZE'");
  }
  if (!has_buffer) {
    std::error_code unknown;
    script += fmt::format("#BB buffer capacity_per_node={}B\n",
                          std::filesystem::space(device, unknown).available / 2);
  }
  JobFacts facts = facts_here(name_of(options.command.front()));
  facts.job_id = std::to_string(::getpid());
  facts.restart_count = "0";
  TRY_LET(parsed, parse_script(script, facts));
  for (const std::string& note : parsed.notes) print_note(note);
  Plan plan = parsed.plan.value_or(Plan{});
  if (!plan.creations.empty() || !plan.destructions.empty() ||
      std::ranges::any_of(plan.volumes, &Volume::is_persistent)) {
    return fail(EINVAL, "persistent buffers are the site's, and bbctl run has none; submit a job");
  }
  if (plan.pool != kDefaultPool) return fail(EINVAL, "bbctl run has no pools; use --device");
  if (plan.cores.value_or(0) > 0 && !allocated_nodes().empty()) {
    return fail(EINVAL,
                "in an allocation only Cistern's plugin can keep tasks off cores; remove cores=");
  }
  return plan;
}

Result<std::string> make_device(const std::string& wanted) {
  std::error_code error;
  if (!wanted.empty()) TRY(make_directories(wanted));
  const std::string device = std::filesystem::canonical(
      wanted.empty() ? std::filesystem::temp_directory_path(error).string() : wanted, error);
  if (error)
    return fail(error.value()).within("TMPDIR cannot be used; name a directory with --device");
  return device;
}

Result<std::string> make_site(const std::string& device, const Plan& plan) {
  std::string site = join_path(device, "cistern-XXXXXX");
  if (::mkdtemp(site.data()) == nullptr) return fail(errno).within("cannot use " + quote(device));
  const Job job{.id = kPrivateJob,
                .owner = {::getuid(), ::getgid()},
                .plan = plan,
                .title = "bbctl run, " + this_process()};
  const Status made = save_record(private_job_file(site), PrivateJob{job, allocated_nodes()});
  if (made) return site;
  std::ignore = remove_all(site);
  return made.error();
}

int run_command(const std::vector<std::string>& command, const std::string& site,
                const TaskSetup& task_setup) {
  const SignalRelay relay;
  const auto child = start_process(command, [&] {
    ::prctl(PR_SET_PDEATHSIG, SIGTERM);  // Its buffer closes when we are gone.
    for (const std::string& name : buffer_variables_in(environ)) ::unsetenv(name.c_str());
    for (const auto& [name, value] : task_setup.variables) ::setenv(name.c_str(), value.c_str(), 1);
    const std::string preloads =
        preloads_with(environment_variable(kPreloadVariable), task_setup.preload);
    preloads.empty() ? ::unsetenv(kPreloadVariable)
                     : ::setenv(kPreloadVariable, preloads.c_str(), 1);
    ::setenv(kPrivateSiteVariable, site.c_str(), 1);
    ::setenv(kPrivateSiteJobVariable, environment_variable("SLURM_JOB_ID").c_str(), 1);
    return keep_off_worker_cpus(task_setup);
  });
  if (!child) {
    fmt::print(stderr, "{}", prefixed("cistern: ", child.error().message));
    return child.code() == ENOENT ? kNotFound : kCannotExecute;
  }
  return relay.until_exit_of(*child);
}

Result<TaskSetup> start_job(const Site& site, const std::string& directory, const Plan& plan) {
  const Progress progress(site.coordinator(), kPrivateJob.job);
  if (allocated_nodes().empty()) {
    const Client node("bbd", join_path(directory, kNodeSocketName));
    TRY(node.ask_until_true(BeginJob{kPrivateJob, ::getuid()}));
    TRY_LET(task_setup, node.ask(GetTaskSetup{kPrivateJob.job}));
    return task_setup ? Result(*task_setup) : fail(EIO, "bbd started no buffer");
  }
  TRY(site.coordinator().ask_until_true(StartBuffer{kPrivateJob.job}));
  TRY_LET(buffers, site.coordinator().ask(ListBuffers{kPrivateJob.job}));
  if (!buffers.back().failure.empty()) return Error{ECANCELED, buffers.back().failure};
  return TaskSetup{.variables = job_environment(
                       job_root(member_run_directory(directory), kPrivateJob.job), plan),
                   .preload = preload_for(plan)};
}

Status write_reports(const Site& site, const Plan& plan, const std::vector<std::string>& files) {
  if (files.empty()) return kDone;
  TRY_LET(analysis, fetch_report(site, {kPrivateJob.job}));
  if (const auto id = parse_count(plan.facts.job_id)) analysis.run.id.job = *id;  // As %j has it.
  for (const std::string& file : files) TRY(write_out(file, format_report(file, analysis)));
  return kDone;
}

}  // namespace

Result<int> run(const RunOptions& options) {
  TRY_LET(device, make_device(options.device));
  TRY_LET(plan, plan_of(options, device));
  // A file that cannot be written is better found before the command than after it.
  for (const std::string& file : options.reports) TRY(write_out(file, ""));
  // Nobody could later erase leftovers on the nodes of an allocation, so those are held.
  const bool is_local = allocated_nodes().empty();
  if (is_local) evict_kept_runs(device, plan.bytes_per_node(1));
  TRY_LET(directory, make_site(device, plan));
  const auto site = Site::start_private(directory);
  if (!site) {
    std::ignore = remove_all(directory);
    return site.error();
  }
  const auto task_setup = start_job(*site, directory, plan);
  if (!task_setup) {
    std::ignore = write_reports(*site, plan, options.reports);
    return task_setup.error();
  }
  const int status = run_command(options.command, directory, *task_setup);
  const Status ended = end_private_job(*site, directory, is_local && status != 0);
  const auto drained = ended ? await_success(*site, kPrivateJob.job, directory) : ended.error();
  if (drained.code() == ENOTCONN) {
    return fail(
        EIO,
        "the buffer was stopped before it had drained; on the same nodes, run 'bbctl retry {}'",
        directory);
  }
  const auto buffers = site->coordinator().ask(ListBuffers{kPrivateJob.job});
  if (buffers && buffers->back().kept) note_kept_run(directory);
  const Status reported = write_reports(*site, plan, options.reports);
  TRY(drained);
  TRY(reported);
  return status;
}

}  // namespace cistern::bbctl
