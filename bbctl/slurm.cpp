// bbctl slurm: the hidden command that the Lua adapters and the plugin run. It is not for users,
// and its interface changes together with those callers.
#include <unistd.h>

#include <thread>

#include "bbctl/commands.hpp"
#include "bbctl/output/json.hpp"
#include "bbctl/output/tables.hpp"
#include "bbctl/output/words.hpp"
#include "bbctl/site.hpp"
#include "common/base/text.hpp"
#include "common/control/volume_protocol.hpp"
#include "common/plan/options.hpp"
#include "common/plan/site_rules.hpp"

namespace cistern::bbctl {
namespace {

constexpr int kSiteFault = 3;
constexpr int kRunIsOver = 4;
/// Longer than pre-run can take to give up, so that a teardown always ends after it.
constexpr Duration kTeardownTimeout = 3 * kCallTimeout;
/// Long enough for a coordinator to restart. Every sbatch --wait may wait so long, buffer or not.
constexpr Duration kSubmissionTimeout = 3s;
/// Short, since slurmctld may be holding its locks while it waits.
constexpr Duration kPoolsTimeout = 2s;

/// Standard input has the job's options, its --bb text and its script, with a NUL after the first
/// two. Each line of the answer is "note TEXT", "gres NAME:COUNT" or "carry LINE".
Result<int> submit(const SlurmOptions& options) {
  const auto config = load_config_if_any();
  if (!config) {
    fmt::print(stderr, "{}\n", config.error().message);
    return kSiteFault;
  }
  TRY_LET(input, read_all(STDIN_FILENO, kMaxScriptBytes));
  const std::vector<std::string_view> parts = split(input, '\0');
  if (parts.size() != 3) return kSiteFault;
  TRY_LET(carried, carry_slurm_text(parts[1]));
  carried += parts[0];
  const JobFacts facts{.directory = "/", .is_array = options.array};
  const std::string request = fmt::format("{}\n{}", parts[2], carried);
  if (options.heterogeneous && mentions_directives(request)) return refuse_heterogeneous();
  TRY_LET(parsed, parse_at_site(request, facts, options.nodes, *config));
  if (!parsed.plan) return 0;

  for (const std::string& note : parsed.notes) fmt::print("note {}\n", printable(note));
  const uint64_t bytes = parsed.plan->bytes_per_node(options.nodes);
  if (config->gres) fmt::print("gres {}:{}\n", gres_of(parsed.plan->pool), divide_up(bytes, kMiB));
  fmt::print("carry {} {} on each node\n", kSlurmDirective, format_size(bytes));
  for (const std::string_view line : split(carried, '\n')) {
    // The options come from the user's environment, and their lines go into the script.
    if (line.starts_with(kCarriedPrefix) && !line.starts_with(kSlurmDirective))
      fmt::print("carry {}\n", line);
  }
  return 0;
}

/// Repeats a long poll until it is true, or the coordinator has been unreachable for `timeout`.
template <class Request>
Result<int> poll_until_true(const Site& site, const Request& request, Duration timeout) {
  for (Instant last_answer = std::chrono::steady_clock::now();;) {
    const auto done = site.coordinator().ask(request);
    if (done && *done) return 0;
    if (done) {
      last_answer = std::chrono::steady_clock::now();
    } else if (done.code() != ENOTCONN ||
               std::chrono::steady_clock::now() - last_answer > timeout) {
      return done.error();
    } else {
      std::this_thread::sleep_for(500ms);
    }
  }
}

Result<int> pre_run(const Site& site, uint32_t job) {
  auto started = poll_until_true(site, StartBuffer{job}, kCallTimeout);
  if (started.code() != ECANCELED) return started;
  fmt::print("{}", started.error().message);
  return kRunIsOver;
}

Result<std::vector<uint32_t>> find_undrained(const Site& site, uint64_t submission) {
  for (const Instant deadline = deadline_in(kSubmissionTimeout);;
       std::this_thread::sleep_for(200ms)) {
    auto jobs = site.coordinator().ask(FindUndrained{submission}, kLongPoll);
    if (jobs.code() != ENOTCONN || std::chrono::steady_clock::now() >= deadline) return jobs;
  }
}

Result<std::vector<BufferStatus>> await_through_outages(const Site& site, uint32_t job) {
  for (;; std::this_thread::sleep_for(1s)) {
    auto buffers = site.await(job);
    if (buffers.code() != ENOTCONN) return buffers;
  }
}

/// Runs at the end of `sbatch --wait`, and waits for the jobs' stage-outs. It fails if one does.
Result<int> await_submission(uint64_t submission) {
  const auto site = Site::find();
  const auto jobs = site ? find_undrained(*site, submission) : site.error();
  if (!jobs) {
    print_warning(jobs.error().message + "; if the job has a buffer, see 'bbctl wait'");
    return 0;
  }
  Outcome outcome;
  for (const uint32_t job : *jobs) {
    TRY_LET(buffers, await_through_outages(*site, job));
    const BufferStatus& last = buffers.back();
    if (last.phase != Phase::kHeld || last.kept) continue;
    outcome.add(
        {.failure = fmt::format("{}\n{}", last.failure,
                                advice_on_held_data(std::to_string(job), last.expires_at))});
  }
  if (outcome.failure.empty()) return 0;
  return Error{EIO, outcome.failure};
}

Result<int> print_pools(const Site& site) {
  TRY_LET(summary, site.coordinator().ask(GetSummary{}, kPoolsTimeout));
  Json pools = Json::array();
  for (const PoolStats& pool : summary.pools()) {
    pools.push_back({{"id", pool.name},
                     {"granularity", kMiB},
                     {"quantity", pool.capacity_bytes / kMiB},
                     {"free", free_bytes_of(pool) / kMiB}});
  }
  if (!pools.empty()) print_json({{"pools", pools}});
  return 0;
}

Result<int> print_status(const Site& site, std::optional<uint32_t> uid) {
  TRY_LET(summary, site.coordinator().ask(GetSummary{}));
  print_summary(summary);
  if (!uid) {
    fmt::print("\nFor your own buffers, see 'bbctl status'.\n");
    return 0;
  }
  TRY_LET(buffers, site.coordinator().ask(ListBuffers{}));
  std::erase_if(buffers, [&](const BufferStatus& one) { return *uid != 0 && one.uid != *uid; });
  fmt::print("\n");
  print_table(buffers);
  return 0;
}

}  // namespace

Result<int> slurm(const SlurmOptions& options) {
  if (options.hook == "submit") return submit(options);
  if (options.hook == "wait") return await_submission(options.submission);
  TRY_LET(site, Site::find());
  const uint32_t job = options.number.value_or(0);
  if (options.hook == "data-in")
    return poll_until_true(site, AwaitAttachSlot{job}, Duration::max());
  if (options.hook == "pre-run") return pre_run(site, job);
  if (options.hook == "data-out") return poll_until_true(site, AwaitStageOut{job}, Duration::max());
  if (options.hook == "pools") return print_pools(site);
  if (options.hook == "status") return print_status(site, options.number);
  return poll_until_true(site, RefreshJob{job}, kTeardownTimeout);
}

}  // namespace cistern::bbctl
