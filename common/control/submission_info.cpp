#include "common/control/submission_info.hpp"

#include <charconv>

#include "common/base/text.hpp"
#include "common/plan/options.hpp"

namespace cistern {

std::string to_string(const SubmissionInfo& submission_info) {
  return fmt::format("{} {} {}", submission_info.submission, submission_info.submitter,
                     submission_info.dependency);
}

SubmissionInfo parse_submission_info(std::string_view line) {
  std::vector<std::string_view> words = split(line, ' ');
  words.resize(3);
  SubmissionInfo submission_info{.dependency = std::string(words[2])};
  std::from_chars(words[0].begin(), words[0].end(), submission_info.submission);
  std::from_chars(words[1].begin(), words[1].end(), submission_info.submitter);
  return submission_info;
}

SubmissionInfo submission_info_in(std::string_view request) {
  const std::string prefix = fmt::format("{} from ", kSlurmDirective);
  for (const std::string_view line : split(request, '\n')) {
    if (line.starts_with(prefix)) return parse_submission_info(line.substr(prefix.size()));
  }
  return {};
}

}  // namespace cistern
