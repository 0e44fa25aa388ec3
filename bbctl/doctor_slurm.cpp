// The checks of `bbctl doctor` on Slurm's settings and nodes, which it reads through scontrol.
#include "bbctl/doctor.hpp"
#include "common/base/text.hpp"
#include "common/plan/options.hpp"
#include "common/plan/site_rules.hpp"
#include "common/slurm/commands.hpp"
#include "common/system/posix.hpp"
#include "common/system/process.hpp"

namespace cistern::bbctl {
namespace {

/// What a stage-in of ordinary size may take.
constexpr Duration kStageIn = 1h;

void require_time(const Printout& settings, const std::string& key, Duration least,
                  std::string_view otherwise, Findings& findings) {
  findings.require(settings.seconds(key) >= least, key,
                   fmt::format("it is {} s, so {}; set it to {} or more",
                               settings.seconds(key) / 1s, otherwise, least / 1s));
}

/// Checks that a file beside slurm.conf has `wanted`. It does nothing on a machine that lacks the
/// file, as all but the controller may.
void examine_file(const Printout& slurm, const std::string& name, std::string_view wanted,
                  Findings& findings) {
  const auto text = read_file(join_path(parent_of(slurm.text("SLURM_CONF")), name), kMiB);
  if (!text) return;
  findings.require(text->find(wanted) != std::string::npos, name,
                   fmt::format("it lacks {}; compare it with Cistern's sample", wanted));
}

void examine_adapters(const Config& config, const Printout& slurm, Findings& findings) {
  const bool submits =
      slurm.lists("JobSubmitPlugins", "lua") || slurm.lists("JobSubmitPlugins", "job_submit/lua");
  const bool stages = slurm.lists("BurstBufferType", "burst_buffer/lua");
  if (config.gres || stages) {
    findings.require(submits, "JobSubmitPlugins",
                     "no job gets a GRES or is staged by Slurm; add lua");
  } else {
    findings.recommend(submits, "JobSubmitPlugins",
                       "wrong directives fail a job only when it starts; add lua");
  }
  if (submits) examine_file(slurm, "job_submit.lua", "cistern.job_submit", findings);
  findings.recommend(
      stages, "BurstBufferType",
      "stage-in counts against time limits, and nodes wait for drains; set it to burst_buffer/lua");
  if (!stages) return;
  examine_file(slurm, "burst_buffer.lua", "cistern/staging.lua", findings);
  examine_file(slurm, "burst_buffer.conf", fmt::format("Directive={}", kSlurmDirective.substr(1)),
               findings);
  const auto shown = output_of({"scontrol", "show", "burst"});
  const Printout plugin(shown ? *shown : "", true);
  require_time(plugin, "OtherTimeout", config.room_wait + kStageIn,
               "a job that waits for room or for its stage-in is requeued", findings);
  require_time(plugin, "StageOutTimeout", config.keep_held + 24h,
               "a job whose drain is retried late stays in the queue", findings);
}

void examine_settings(const Config& config, const Printout& slurm, Findings& findings) {
  const auto help = output_of({"srun", "--help"});
  findings.require(help && help->find("--bb-capacity") != std::string::npos, "plugstack.conf",
                   "srun does not load spank_bb.so here; add its line");
  const std::string user = slurm.text("SlurmUser");
  findings.require(user.ends_with("(0)") || user.ends_with(fmt::format("({})", config.slurm_user)),
                   "SlurmUser",
                   fmt::format("the coordinator refuses it; set slurm_user = \"{}\" in bbd.toml",
                               split(user, '(').front()));
  for (const std::string flag : {"Alloc", "DeferBatch"}) {
    findings.require(slurm.lists("PrologFlags", flag), "PrologFlags=" + flag,
                     "jobs may start before their buffers; add it to slurm.conf");
  }
  require_time(slurm, "BatchStartTimeout", kStageIn, "a job may be requeued while it stages in",
               findings);
  // Its default is no limit, which shows as 65534.
  require_time(slurm, "PrologEpilogTimeout",
               std::min<Duration>(std::max(config.drain_wait, config.room_wait) + kStageIn, 65534s),
               "a node may be drained while it waits for a buffer", findings);
  findings.require(
      slurm.seconds("KillWait") < config.epilog_grace, "KillWait",
      "tasks that are still ending lose their buffer; raise epilog_grace_seconds above it");
  findings.recommend(config.gres, "gres",
                     "Slurm may give two jobs the same room; set gres = true in bbd.toml");
  for (const auto& pool : config.pools) {
    const std::string gres = gres_of(pool.first);
    if (config.gres)
      findings.require(slurm.lists("GresTypes", gres), "GresTypes=" + gres, "add it to slurm.conf");
  }
  examine_adapters(config, slurm, findings);
}

/// Returns a GRES's count, which is in MiB, from a list such as "gpu:4(S:0),cistern:10K".
uint64_t count_in(const std::string& list, const std::string& gres) {
  for (const std::string_view entry : split(list, ',')) {
    if (!entry.starts_with(gres + ":")) continue;
    const auto count = parse_size(fmt::format("{}{}", entry.substr(gres.size() + 1),
                                              std::isdigit(entry.back()) != 0 ? "B" : ""));
    return count ? *count : 0;
  }
  return 0;
}

/// Returns what is wrong with a node, or "" if nothing is.
std::string problem_of(const Printout& node, const Config& config, const Summary& summary) {
  const auto stats = std::ranges::find(summary.nodes, node.text("NodeName"), &NodeStats::name);
  if (stats == summary.nodes.end() || !stats->up) {
    const std::string state = node.text("State");
    const bool away =
        state.find("DOWN") != std::string::npos || state.find("FUTURE") != std::string::npos;
    const bool takes_buffers =
        !config.gres || node.text("Gres").find("cistern") != std::string::npos;
    return away || !takes_buffers
               ? ""
               : "the coordinator does not hear from its bbd; start bbd.service there";
  }
  for (const PoolStats& pool : stats->pools) {
    if (!pool.device_failure.empty()) return pool.device_failure;
    if (pool.name == kPersistentPool) continue;  // The coordinator counts it, and Slurm does not.
    const uint64_t counted = count_in(node.text("Gres"), gres_of(pool.name));
    if (config.gres && (counted == 0 || counted > pool.capacity_bytes / kMiB)) {
      return fmt::format("Slurm counts {} MiB for it; give it Gres={}:{} in slurm.conf", counted,
                         gres_of(pool.name), pool.capacity_bytes / kMiB);
    }
  }
  return stats->fabric.unused_rdma;
}

}  // namespace

bool examine_slurm(const Config& config, const Result<Summary>& summary, Findings& findings) {
  const auto settings = output_of({"scontrol", "show", "config"});
  const auto nodes =
      settings ? output_of({"scontrol", "--oneliner", "--all", "show", "node"}) : settings;
  findings.require(status_of(nodes), "slurmctld");
  if (!nodes) return true;
  examine_settings(config, Printout(*settings, false), findings);
  bool among_them = false;
  const size_t before = findings.all.size();
  for (const std::string_view line : split(*nodes, '\n')) {
    if (line.empty()) continue;
    const Printout node(std::string(line), true);
    among_them = among_them || node.text("NodeName") == config.node_name;
    const std::string problem = summary ? problem_of(node, config, *summary) : "";
    if (!problem.empty()) findings.require(false, "node " + node.text("NodeName"), problem);
  }
  if (summary && findings.all.size() == before) findings.require(kDone, "nodes");
  return among_them;
}

}  // namespace cistern::bbctl
