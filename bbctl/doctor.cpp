// bbctl doctor: names what is missing or wrong in a site's set-up.
#include "bbctl/doctor.hpp"

#include "bbctl/commands.hpp"
#include "bbctl/output/json.hpp"
#include "bbctl/site.hpp"
#include "common/base/text.hpp"

namespace cistern::bbctl {
namespace {

Findings examine_all() {
  Findings findings;
  const auto config = load_config(default_config_path());
  findings.require(status_of(config), "bbd.toml");
  if (!config) return findings;
  // The node comes first, since a device that passes is then taken back into use.
  Findings of_node;
  examine_node(*config, of_node);
  const auto site = Site::find();
  const auto summary = site ? site->coordinator().ask(GetSummary{}, kLongPoll) : site.error();
  findings.require(status_of(summary), "coordinator");
  if (examine_slurm(*config, summary, findings))
    std::ranges::move(of_node.all, std::back_inserter(findings.all));
  return findings;
}

std::string_view word_for(Finding::Verdict verdict) {
  return std::array{"ok", "warning", "problem"}.at(raw(verdict));
}

}  // namespace

Result<int> doctor(const JobOptions& options) {
  const Findings findings = examine_all();
  Json list = Json::array();
  for (const auto& [verdict, subject, advice] : findings.all) {
    list.push_back({{"verdict", word_for(verdict)}, {"subject", subject}, {"advice", advice}});
    if (options.json) continue;
    fmt::print("{:<8} {}{}{}\n", word_for(verdict), printable(subject), advice.empty() ? "" : ": ",
               printable(advice));
  }
  if (options.json) print_json({{"findings", list}});
  return std::ranges::count(findings.all, Finding::Verdict::kProblem, &Finding::verdict) > 0 ? 1
                                                                                             : 0;
}

}  // namespace cistern::bbctl
