#include "common/slurm/commands.hpp"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "common/base/text.hpp"
#include "common/base/units.hpp"
#include "common/system/process.hpp"

namespace cistern {
namespace {

Status act_on(uint32_t job, std::vector<std::string> command) {
  // One task has the id of its array, which to Slurm's commands means all of them.
  TRY_LET(name, job_fields(job, {"JobArrayID"}));
  command.push_back(name.front());
  return status_of(ask_slurm(std::move(command)));
}

}  // namespace

Result<std::string> ask_slurm(std::vector<std::string> command) {
  // Slurm's daemons have no PATH, and a service's may lack Slurm.
  command.front() = join_path(CISTERN_SLURM_BINDIR, command.front());
  std::vector<std::string> cleaned{"/usr/bin/env"};
  for (const char* const* entry = environ; *entry != nullptr; ++entry) {
    const std::string_view name = split(*entry, '=').front();
    if (name.starts_with("SQUEUE_") || name.starts_with("SINFO_") || name.starts_with("SCONTROL_"))
      cleaned.push_back(fmt::format("--unset={}", name));
  }
  cleaned.emplace_back("SLURM_TIME_FORMAT=%s");
  cleaned.insert(cleaned.end(), command.begin(), command.end());
  return output_of(cleaned);
}

Printout::Printout(std::string text, bool several_on_a_line) {
  if (several_on_a_line) std::ranges::replace(text, ' ', '\n');
  for (const std::string_view line : split(text, '\n')) {
    const size_t equals = line.find('=');
    if (equals != std::string_view::npos)
      values_.emplace(trim(line.substr(0, equals)), trim(line.substr(equals + 1)));
  }
}

std::string Printout::text(const std::string& key) const {
  return values_.contains(key) ? values_.at(key) : "";
}

bool Printout::lists(const std::string& key, std::string_view item) const {
  return std::ranges::count(split(lowercase(text(key)), ','), lowercase(item)) > 0;
}

std::chrono::seconds Printout::seconds(const std::string& key) const {
  const auto count = parse_count(split(text(key), ' ').front());
  return std::chrono::seconds(count ? *count : 0);
}

Result<std::vector<std::string>> job_fields(uint32_t job, const std::vector<std::string>& fields) {
  TRY_LET(rows, ask_slurm({"squeue", "--noheader", "--states=all", fmt::format("--jobs={}", job),
                           fmt::format("--Format=JobID:|,{}:", join(fields, ":|,"))}));
  for (const std::string_view row : split(rows, '\n')) {
    const std::vector<std::string_view> cells = split(row, '|');
    if (cells.size() <= fields.size() || cells.front() != std::to_string(job)) continue;
    std::vector<std::string> values;
    for (const std::string_view cell : std::span(cells).subspan(1, fields.size()))
      values.emplace_back(cell == "(null)" || cell == "N/A" ? "" : cell);
    return values;
  }
  return fail(ESRCH, "Slurm knows no job {}", job);
}

Status requeue_job(uint32_t job) { return act_on(job, {"scontrol", "requeue"}); }

Status cancel_running_job(uint32_t job) { return act_on(job, {"scancel", "--state=RUNNING"}); }

bool has_controller_started_since(std::time_t moment) {
  static const std::vector<std::string> kCommand{"scontrol", "show", "config"};
  const auto settings = ask_slurm(kCommand);
  return settings && Printout(*settings, false).seconds("BOOT_TIME").count() > moment;
}

}  // namespace cistern
