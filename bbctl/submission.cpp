#include "bbctl/submission.hpp"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "common/base/text.hpp"
#include "common/plan/options.hpp"
#include "common/plan/site_rules.hpp"
#include "common/system/account.hpp"
#include "common/system/posix.hpp"

namespace cistern::bbctl {
namespace {

constexpr std::string_view kPrefix = "#SBATCH";

std::vector<std::string> sbatch_words(std::string_view script) {
  std::vector<std::string> words;
  for (const std::string_view line : split(script, '\n')) {
    if (!trim(line).empty() && !trim(line).starts_with('#')) break;
    if (!line.starts_with(kPrefix)) continue;
    // What cannot be read here is for sbatch to refuse.
    if (auto more = read_words(line.substr(kPrefix.size())))
      std::ranges::move(*more, std::back_inserter(words));
  }
  return words;
}

/// The last value given as "-N4", "-N 4", "--nodes=4" or "--nodes 4".
std::optional<std::string> value_of(const std::vector<std::string>& words, const std::string& brief,
                                    const std::string& full) {
  std::optional<std::string> value;
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string& word = words[i];
    if (word == brief || word == full) {
      if (i + 1 < words.size()) value = words[++i];
    } else if (word.starts_with(full + "=")) {
      value = word.substr(full.size() + 1);
    } else if (word.starts_with(brief)) {
      value = word.substr(brief.size());
    }
  }
  return value;
}

Result<std::string> carry_options(const std::vector<std::string>& words) {
  std::string lines;
  for (size_t i = 0; i < words.size(); ++i) {
    if (!words[i].starts_with("--bb")) continue;
    const size_t equals = words[i].find('=');
    const std::string name = words[i].substr(2, equals - 2);
    if (equals == std::string::npos && i + 1 == words.size()) break;
    const std::string value =
        equals == std::string::npos ? words[++i] : words[i].substr(equals + 1);
    TRY_LET(more, carry_option(name, value));
    lines += more;
  }
  return lines;
}

}  // namespace

JobFacts facts_here(const std::string& job_name) {
  std::error_code unknown;
  const auto account = find_account(::getuid());
  return {.directory = std::filesystem::current_path(unknown),
          .user = account ? account->name : environment_variable("USER"),
          .home = account ? account->home : environment_variable("HOME"),
          .name = job_name};
}

Result<Submission> read_submission(std::string_view script, JobFacts facts) {
  const std::vector<std::string> words = sbatch_words(script);
  facts.name = value_of(words, "-J", "--job-name").value_or(facts.name);
  facts.is_array = facts.is_array || value_of(words, "-a", "--array");
  if (const auto directory = value_of(words, "-D", "--chdir")) {
    facts.directory = std::filesystem::path(facts.directory) / *directory;
  }
  Submission submission{.facts = std::move(facts)};
  const std::string range = value_of(words, "-N", "--nodes").value_or("");
  const auto fewest = parse_count(split(range, '-').front());
  if (fewest && *fewest > 0) submission.nodes = *fewest;
  const auto tasks = parse_count(value_of(words, "-n", "--ntasks").value_or(""));
  const auto each =
      parse_count(value_of(words, "--ntasks-per-node=", "--ntasks-per-node").value_or(""));
  if (!submission.nodes && tasks && each && *tasks > 0 && *each > 0)
    submission.nodes = static_cast<uint32_t>(divide_up(*tasks, *each));
  TRY_LET(options, carry_options(words));
  submission.options = std::move(options);
  const bool wants_buffer = mentions_directives(script) || !submission.options.empty();
  if (wants_buffer && std::ranges::count(words, "hetjob") > 0) return refuse_heterogeneous();
  return submission;
}

}  // namespace cistern::bbctl
