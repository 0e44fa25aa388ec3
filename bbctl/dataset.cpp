// bbctl dataset: warm, evict and list.
#include "bbctl/commands.hpp"
#include "bbctl/output/json.hpp"
#include "bbctl/output/words.hpp"
#include "bbctl/site.hpp"
#include "common/base/text.hpp"
#include "common/control/volume_protocol.hpp"
#include "common/plan/volumes.hpp"
#include "common/system/process.hpp"

namespace cistern::bbctl {
namespace {

/// Quotes `text` so that it is one word of a directive.
std::string quoted_word(std::string_view text) {
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? std::string(R"('"'"')") : std::string(1, c);
  return word + "'";
}

Result<DatasetSurvey> survey_datasets(const std::string& device, const std::string& evict) {
  if (device.empty()) {
    TRY_LET(site, Site::find());
    TRY_LET(survey, site.coordinator().ask(SurveyDatasets{evict}));
    if (!survey.silent_nodes.empty())
      print_warning("no answer from " + join(survey.silent_nodes, ","));
    return survey;
  }
  TRY_LET(cached, DatasetCache({.device = device}).survey({.evict = evict}));
  DatasetSurvey survey;
  for (const CachedDataset& dataset : cached)
    survey.datasets.push_back({dataset, {short_host_name()}});
  return survey;
}

int64_t last_use_of(const DatasetStatus& dataset) { return Duration(dataset.total.used_ns) / 1s; }

}  // namespace

/// Slurm chooses the nodes, and counts the time against the user.
Result<int> warm_dataset(const DatasetOptions& options) {
  TRY(check_volume_name(options.name));
  if (options.source.find('\n') != std::string::npos)
    return fail(EINVAL, "the source has a line break; remove it");
  const std::string directive =
      fmt::format("dataset name={} source={} mode=wait", options.name, quoted_word(options.source));
  if (!options.device.empty())
    return run(
        {.directives = {directive}, .device = options.device, .reports = {}, .command = {"true"}});
  std::vector<std::string> command{"srun", "--job-name=warm-" + options.name, "--bb=" + directive};
  command.insert(command.end(), options.srun.begin(), options.srun.end());
  command.emplace_back("true");
  TRY_LET(srun, start_process(command, []() -> Status {
            // In a job, srun would start a step, and Slurm ignores a step's --bb.
            for (const char* name : {"SLURM_JOB_ID", "SLURM_JOBID"}) ::unsetenv(name);
            return kDone;
          }));
  return wait_for_exit(srun) == 0 ? 0 : 1;
}

Result<int> evict_dataset(const DatasetOptions& options) {
  TRY(check_volume_name(options.name));
  TRY_LET(survey, survey_datasets(options.device, options.name));
  if (std::ranges::any_of(survey.datasets, [](const auto& one) { return one.total.in_use; }))
    return fail(EBUSY, "{} stays on the nodes where a job is using it", quote(options.name));
  if (!survey.silent_nodes.empty()) return fail(EIO, "it may still be on those nodes");
  if (survey.datasets.empty())
    return fail(ENOENT, "no node has a dataset {} of yours", quote(options.name));
  return 0;
}

Result<int> list_datasets(const DatasetOptions& options) {
  TRY_LET(survey, survey_datasets(options.device, ""));
  Json list = Json::array();
  constexpr const char* kRow = "{:<16} {:<10} {:>5} {:>10} {:<16} {}\n";
  std::string table = fmt::format(kRow, "NAME", "USER", "NODES", "STORED", "LAST USED", "SOURCE");
  for (const DatasetStatus& dataset : survey.datasets) {
    const CachedDataset& total = dataset.total;
    list.push_back({{"name", total.name},
                    {"user", user_of(total.uid)},
                    {"source", total.source},
                    {"nodes", dataset.nodes},
                    {"stored_bytes", total.bytes},
                    {"last_used", last_use_of(dataset)},
                    {"in_use", total.in_use}});
    table += fmt::format(
        kRow, total.name, user_of(total.uid), dataset.nodes.size(), format_size(total.bytes),
        total.in_use ? "in use" : format_time(last_use_of(dataset)), printable(total.source));
  }
  if (options.json) {
    print_json({{"datasets", list}});
  } else {
    fmt::print("{}", list.empty() ? "no datasets\n" : table);
  }
  return 0;
}

}  // namespace cistern::bbctl
