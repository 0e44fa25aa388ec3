// bbctl report: where a job's time with storage went.
#include "bbctl/report.hpp"

#include <fstream>
#include <iostream>

#include "bbctl/commands.hpp"
#include "bbctl/report/forms.hpp"
#include "common/base/text.hpp"
#include "common/site/private_site.hpp"

namespace cistern::bbctl {
namespace {

Result<std::string> own_job() {
  if (!environment_variable(kPrivateSiteVariable).empty()) return std::to_string(kPrivateJob.job);
  const std::string job = environment_variable("SLURM_JOB_ID");
  if (job.empty())
    return fail(EINVAL, "this is not inside a job; name one, as in 'bbctl report 42'");
  return job;
}

}  // namespace

/// The traces are fetched node by node, so that no reply grows with the job.
Result<report::Analysis> fetch_report(const Site& site, const DescribeRun& run) {
  TRY_LET(described, site.coordinator().ask(run));
  std::vector<std::vector<report::Trace>> traces;
  for (uint32_t node = 0; node < described.nodes.size(); ++node) {
    TRY_LET(packed, site.coordinator().ask(GetTraces{described.id, NodeId{node}}));
    traces.push_back(report::unpack(packed));
  }
  return report::analyse(std::move(described), traces);
}

std::string format_report(const std::string& file, const report::Analysis& analysis) {
  if (lowercase(file).ends_with(".html")) return report::as_html(analysis);
  return lowercase(file).ends_with(".json") ? report::as_json(analysis) : report::as_text(analysis);
}

Status write_out(const std::string& file, const std::string& contents) {
  std::ofstream stream;
  if (file != "-") stream.open(file);
  std::ostream& out = file == "-" ? std::cout : stream;
  if (out.write(contents.data(), std::ssize(contents)).flush()) return kDone;
  return fail_errno("cannot write the report to {}", quote(file));
}

Result<int> report_job(const ReportOptions& options) {
  TRY_LET(name, options.job.empty() ? own_job() : Result(options.job));
  DescribeRun run{.restart = options.restart};
  if (const auto parts = split(name, '_'); parts.size() == 2 && parse_count(parts[0])) {
    if (const auto task = parse_count(parts[1])) run.task = *task;
  }
  TRY_LET(job, find_job(run.task ? name.substr(0, name.find('_')) : name));
  run.job = job.id;
  TRY_LET(analysis, fetch_report(job.site, run));
  if (!options.html.empty()) TRY(write_out(options.html, report::as_html(analysis)));
  if (options.json) TRY(write_out("-", report::as_json(analysis)));
  if (!options.json && options.html.empty()) TRY(write_out("-", report::as_text(analysis)));
  return 0;
}

}  // namespace cistern::bbctl
