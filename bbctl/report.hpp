// Gets a job's report from its coordinator, for `bbctl report` and `bbctl run --report`.
#pragma once

#include "bbctl/report/analysis.hpp"
#include "bbctl/site.hpp"

namespace cistern::bbctl {

/// Fetches a run's description and all of its traces, and analyses them.
Result<report::Analysis> fetch_report(const Site& site, const DescribeRun& run);

/// Formats a report to suit a file's name: HTML for .html, JSON for .json, and otherwise text.
std::string format_report(const std::string& file, const report::Analysis& analysis);

/// Replaces a file's contents. "-" is standard output.
Status write_out(const std::string& file, const std::string& contents);

}  // namespace cistern::bbctl
