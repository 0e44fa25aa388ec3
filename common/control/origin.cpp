#include "common/control/origin.hpp"

#include <charconv>

#include "common/plan/options.hpp"
#include "common/text.hpp"

namespace cistern {

std::string to_string(const Origin& origin) {
  return fmt::format("{} {} {}", origin.submission, origin.submitter, origin.dependency);
}

Origin parse_origin(std::string_view line) {
  std::vector<std::string_view> words = split(line, ' ');
  words.resize(3);
  Origin origin{.dependency = std::string(words[2])};
  std::from_chars(words[0].begin(), words[0].end(), origin.submission);
  std::from_chars(words[1].begin(), words[1].end(), origin.submitter);
  return origin;
}

Origin origin_in(std::string_view request) {
  const std::string prefix = fmt::format("{} from ", kSlurmMark);
  for (const std::string_view line : split(request, '\n')) {
    if (line.starts_with(prefix)) return parse_origin(line.substr(prefix.size()));
  }
  return {};
}

}  // namespace cistern
