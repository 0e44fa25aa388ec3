// The Scheduler that asks Slurm, through libslurm and Slurm's commands.
#include <slurm/slurm_errno.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "bbd/coordinator/slurm/output_path.hpp"
#include "bbd/coordinator/slurm/scheduler.hpp"
#include "bbd/coordinator/slurm/slurm_lists.hpp"
#include "bbd/coordinator/slurm/slurm_releases.hpp"
#include "common/base/checksum.hpp"
#include "common/base/text.hpp"
#include "common/plan/options.hpp"
#include "common/plan/site_rules.hpp"
#include "common/slurm/commands.hpp"
#include "common/system/account.hpp"

namespace cistern::coordinator {
namespace {

using Allocation = std::unique_ptr<char, void (*)(void*)>;

std::string text_or_empty(const char* text) { return text != nullptr ? text : ""; }

Error slurm_failure(uint32_t job) {
  const int error = errno;
  return fail(error == ESLURM_INVALID_JOB_ID ? ESRCH : ENOTCONN,
              "cannot ask Slurm about job {}: {}", job, slurm_strerror(error));
}

struct JobRecord {
  std::unique_ptr<job_info_msg_t, void (*)(job_info_msg_t*)> reply;
  job_info_t* job;
};

/// ESRCH if Slurm has forgotten the job.
Result<JobRecord> load_job(uint32_t id) {
  job_info_msg_t* reply = nullptr;
  if (slurm_load_job(&reply, slurm_name_of(id), SHOW_ALL | SHOW_DETAIL) != SLURM_SUCCESS)
    return slurm_failure(id);
  JobRecord record{{reply, slurm_free_job_info_msg}, nullptr};
  // The id of an array or of a heterogeneous job brings all of its members.
  for (job_info_t& job : std::span(reply->job_array, reply->record_count)) {
    if (id_of(job) == id) record.job = &job;
  }
  if (record.job == nullptr) return fail(ESRCH, "Slurm knows no job {}", id);
  return record;
}

Result<std::string> load_script(uint32_t id) {
  char* text = nullptr;
  size_t length = 0;
  FILE* stream = ::open_memstream(&text, &length);
  if (stream == nullptr) return fail(ENOTCONN, "no memory for the script of job {}", id);
  const Status loaded = slurm_job_batch_script(stream, slurm_name_of(id)) == SLURM_SUCCESS
                            ? Status(kDone)
                            : slurm_failure(id);
  std::fclose(stream);
  const Allocation owned(text, std::free);
  TRY(loaded);
  return std::string(text, length);
}

/// The job's script, followed by the lines that carry whatever else it was submitted with.
Result<std::string> request_of(const job_info_t& job, const std::string& options) {
  const uint32_t scripted = job.het_job_id != 0 ? job.het_job_id : id_of(job);
  TRY_LET(request, job.batch_flag != 0 ? load_script(scripted) : std::string());
  const std::string text = text_or_empty(job.burst_buffer);
  const auto carried = carry_slurm_text(text);
  request += "\n" + (carried ? *carried : text);
  // job_submit has put them there already, if the site has that.
  if (request.find(options) == std::string::npos) request += "\n" + options;
  return request;
}

/// Leaves out the lines that were added on the way, which differ with each submission.
uint64_t digest_of_script(const std::string& request) {
  std::string script;
  for (const std::string_view line : split(request, '\n')) {
    if (!line.starts_with(kCarriedPrefix)) script += line;
  }
  return fingerprint(script);
}

/// One task has the id of its array, which to Slurm's commands means all of them.
std::string name_for_commands(const job_info_t& job) {
  if (job.array_task_id == NO_VAL) return std::to_string(id_of(job));
  return fmt::format("{}_{}", job.array_job_id, job.array_task_id);
}

/// Returns the job's CPUs on each node, as Slurm numbers them. From 24.11, libslurm does not give
/// them.
Result<std::map<std::string, std::vector<uint32_t>>> load_cpus(const job_info_t& job) {
  TRY_LET(shown, ask_slurm({"scontrol", "--details", "show", "job", name_for_commands(job)}));
  std::map<std::string, std::vector<uint32_t>> cpus;
  for (const auto& [nodes, numbers] : cpu_lines_in(shown)) {
    for (const std::string& node : expand_node_list(nodes)) {
      // A job's name or comment can look like such a line, and then gets it no cores.
      if (const auto [known, added] = cpus.emplace(node, numbers); !added) known->second.clear();
    }
  }
  return cpus;
}

std::vector<uint32_t> cores_of(std::span<const uint32_t> cpus, uint32_t threads) {
  std::set<uint32_t> cores;
  for (const uint32_t cpu : cpus) cores.insert(cpu / std::max(threads, 1U));
  return {cores.begin(), cores.end()};
}

std::vector<std::string> gpus_on(const job_info_t& job, size_t node) {
  return gpus_in(node < job.gres_detail_cnt ? text_or_empty(job.gres_detail_str[node]) : "");
}

using NodeRecords = std::unique_ptr<node_info_msg_t, void (*)(node_info_msg_t*)>;

Result<NodeRecords> load_nodes() {
  node_info_msg_t* reply = nullptr;
  if (slurm_load_node(0, &reply, SHOW_ALL) != SLURM_SUCCESS) {
    return fail(ENOTCONN, "cannot ask Slurm about its nodes: {}", slurm_strerror(errno));
  }
  return NodeRecords(reply, slurm_free_node_info_msg);
}

Result<bool> has_suspend_program() {
  slurm_conf_t* reply = nullptr;
  if (slurm_load_ctl_conf(0, &reply) != SLURM_SUCCESS)
    return fail(ENOTCONN, "cannot ask Slurm about its settings: {}", slurm_strerror(errno));
  const bool has_one = !text_or_empty(reply->suspend_program).empty();
  free_settings(reply);
  return has_one;
}

Result<JobFacts> facts_of(const job_info_t& job, BufferId id) {
  TRY_LET(account, find_account(job.user_id));
  return JobFacts{.directory = text_or_empty(job.work_dir),
                  .user = account.name,
                  .home = account.home,
                  .name = text_or_empty(job.name),
                  .job_id = std::to_string(id.job),
                  .restart_count = std::to_string(id.restart),
                  .is_array = job.array_task_id != NO_VAL,
                  .array_job_id = std::to_string(job.array_job_id),
                  .array_task_id = std::to_string(job.array_task_id)};
}

std::string output_file_of(const job_info_t& job, const Result<JobFacts>& facts) {
  return facts ? output_path(text_or_empty(job.std_out), *facts, text_or_empty(job.batch_host))
               : "";
}

Result<Plan> plan_of(const job_info_t& job, const Result<JobFacts>& facts,
                     const std::string& request, size_t nodes, const Config& config) {
  if (job.het_job_id != 0) return refuse_heterogeneous();
  TRY(facts);
  TRY_LET(parsed, parse_at_site(request, *facts, static_cast<uint32_t>(nodes), config));
  return parsed.plan.value_or(Plan{});
}

class SlurmScheduler final : public Scheduler {
 public:
  explicit SlurmScheduler(const Config& config) : config_(config) { slurm_init(nullptr); }

  Result<std::optional<Job>> describe(BufferId id, const std::string& options) override {
    auto described = load(id, options);
    if (!described) return Error{ENOTCONN, described.error().message};
    return described;
  }

  Result<std::optional<Job>> preview(uint32_t id) override {
    TRY_LET(record, load_job(id));
    const job_info_t& job = *record.job;
    if ((job.job_state & JOB_STATE_BASE) != JOB_PENDING) return std::optional<Job>();
    TRY_LET(request, request_of(job, ""));
    const BufferId run{id, job.restart_cnt};
    return std::optional(Job{
        .id = run,
        .owner = {job.user_id, job.group_id},
        .plan = plan_of(job, facts_of(job, run), request, std::max(job.num_nodes, 1U), config_)});
  }

  Result<JobState> job_state(uint32_t id) override {
    const auto record = load_job(id);
    if (record.code() == ESRCH) return JobState{};
    if (!record) return record.error();
    const job_info_t& job = *record->job;
    const uint32_t state = job.job_state & JOB_STATE_BASE;
    // Cancelling a job of scrontab's sets nearly every flag.
    const bool hurried = (job.bitflags & (JOB_KILL_HURRY | CRON_JOB)) == JOB_KILL_HURRY;
    return JobState{job.restart_cnt,
                    state == JOB_RUNNING || state == JOB_SUSPENDED,
                    state == JOB_PENDING,
                    hurried,
                    job.user_id,
                    job.submit_time,
                    text_or_empty(job.name),
                    job.array_task_id == NO_VAL ? "" : std::to_string(job.array_task_id),
                    state > JOB_COMPLETE};
  }

  void notify(uint32_t id, const std::string& text) override {
    std::string message(trim(text));
    slurm_notify_job(slurm_name_of(id), message.data());
  }

  Status end_stage_out(uint32_t id) override {
    TRY_LET(record, load_job(id));
    const job_info_t& job = *record.job;
    if ((job.job_state & JOB_STAGE_OUT) == 0) return kDone;
    if (slurm_kill_job2(name_for_commands(job).c_str(), SIGKILL, KILL_HURRY, nullptr) !=
        SLURM_SUCCESS)
      return slurm_failure(id);
    return kDone;
  }

  Result<std::set<std::string>> down_nodes() override {
    TRY_LET(records, load_nodes());
    std::set<std::string> down;
    for (const node_info_t& node : std::span(records->node_array, records->record_count)) {
      // Slurm never finds a node down that it has switched off to save power.
      if ((node.node_state & NODE_STATE_BASE) == NODE_STATE_DOWN ||
          (node.node_state & (NODE_STATE_POWERING_DOWN | NODE_STATE_POWERED_DOWN)) != 0)
        down.insert(text_or_empty(node.name));
    }
    return down;
  }

  Status requeue(uint32_t id, const std::string& avoided) override {
    TRY_LET(record, load_job(id));
    const std::string name = name_for_commands(*record.job);
    TRY(ask_slurm({"scontrol", "requeue", name}));
    if (avoided.empty()) return kDone;
    const std::string before = text_or_empty(record.job->exc_nodes);
    // A job that must have that node tries it again and again.
    std::ignore =
        ask_slurm({"scontrol", "update", "JobId=" + name,
                   fmt::format("ExcNodeList={}{}{}", before, before.empty() ? "" : ",", avoided)});
    return kDone;
  }

  Result<std::string> gres_of_node(const std::string& node) override {
    TRY_LET(rows, ask_slurm({"sinfo", "--noheader", "--all", "--Node", "--nodes=" + node,
                             "--format=%G"}));
    const std::string_view list = trim(split(rows, '\n').front());
    return std::string(list == "(null)" ? "" : list);
  }

  Status set_gres_of_node(const std::string& node, const std::string& list) override {
    return status_of(ask_slurm({"scontrol", "update", "NodeName=" + node, "Gres=" + list}));
  }

 private:
  struct Processors {
    uint32_t threads_per_core = 1;
    /// slurmd turns CoreSpecCount into this list too.
    std::vector<uint32_t> specialised_cpus{};
  };

  Result<std::optional<Job>> load(BufferId id, const std::string& options) {
    TRY_LET(record, load_job(id.job));
    const job_info_t& job = *record.job;
    TRY_LET(request, request_of(job, options));
    if (!mentions_directives(request)) return std::optional<Job>();
    if (job.nodes == nullptr || *job.nodes == '\0') {
      return fail(ESRCH, "job {} has no nodes any more", id.job);
    }
    TRY(refresh_cluster());
    TRY_LET(cpus, load_cpus(job));
    std::vector<NodeShare> nodes;
    for (const std::string& name : expand_node_list(job.nodes)) {
      const auto& [threads, specialised] = processors_[name];
      nodes.push_back({name, cores_of(cpus[name], threads), cores_of(specialised, threads),
                       gpus_on(job, nodes.size())});
    }
    const Result<JobFacts> facts = facts_of(job, id);
    Result<Plan> plan = plan_of(job, facts, request, nodes.size(), config_);
    return std::optional(Job{id,
                             job.submit_time,
                             {job.user_id, job.group_id},
                             std::move(nodes),
                             job.batch_flag != 0 ? output_file_of(job, facts) : "",
                             std::move(plan),
                             fmt::format("job {}", id.job),
                             submission_info_in(request),
                             digest_of_script(request),
                             saves_power_});
  }

  /// Reloads the nodes' processors and whether Slurm saves power. It does so at most once a minute,
  /// since the answer describes every node of the cluster.
  Status refresh_cluster() {
    const Instant now = std::chrono::steady_clock::now();
    if (refreshed_at_ && now - *refreshed_at_ < 1min) return kDone;
    TRY_LET(records, load_nodes());
    for (const node_info_t& node : std::span(records->node_array, records->record_count))
      processors_[text_or_empty(node.name)] = {node.threads,
                                               numbers_in(text_or_empty(node.cpu_spec_list))};
    TRY_LET(saves_power, has_suspend_program());
    saves_power_ = saves_power;
    refreshed_at_ = now;
    return kDone;
  }

  const Config& config_;
  std::map<std::string, Processors> processors_;
  bool saves_power_ = false;
  std::optional<Instant> refreshed_at_;
};

}  // namespace

std::vector<std::string> expand_node_list(const std::string& list) {
  std::vector<std::string> nodes;
  auto* names = slurm_hostlist_create(list.c_str());
  while (const Allocation name{slurm_hostlist_shift(names), std::free})
    nodes.emplace_back(name.get());
  slurm_hostlist_destroy(names);
  return nodes;
}

std::unique_ptr<Scheduler> make_slurm_scheduler(const Config& config) {
  return std::make_unique<SlurmScheduler>(config);
}

}  // namespace cistern::coordinator
