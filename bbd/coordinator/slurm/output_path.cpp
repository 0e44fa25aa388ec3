#include "bbd/coordinator/slurm/output_path.hpp"

#include <algorithm>
#include <map>

#include "common/base/text.hpp"

namespace cistern::coordinator {
namespace {

constexpr size_t kMaxWidth = 10;

std::string expand(std::string_view pattern, const JobFacts& job, std::string_view batch_host) {
  const std::map<char, std::string_view> numbers{
      {'A', job.is_array ? job.array_job_id : job.job_id},
      {'a', job.is_array ? std::string_view(job.array_task_id) : "4294967294"},
      {'J', job.job_id},
      {'j', job.job_id},
      {'n', "0"},
      {'t', "0"}};
  const std::map<char, std::string_view> words{
      {'%', "%"}, {'N', batch_host}, {'s', "batch"}, {'u', job.user}, {'x', job.name}};

  std::string path;
  for (size_t at = 0; at < pattern.size(); ++at) {
    const size_t code_at = pattern.find_first_not_of("0123456789", at + 1);
    const char code = pattern[at] == '%' && code_at < pattern.size() ? pattern[code_at] : '\0';
    if (numbers.contains(code)) {
      const auto width = parse_count(pattern.substr(at + 1, code_at - at - 1));
      path +=
          fmt::format("{:0>{}}", numbers.at(code), std::min<size_t>(width ? *width : 1, kMaxWidth));
      at = code_at;
    } else if (words.contains(code)) {
      path += words.at(code);
      at = code_at;
    } else {
      path += pattern[at];
    }
  }
  return path;
}

}  // namespace

std::string output_path(std::string_view pattern, const JobFacts& job,
                        std::string_view batch_host) {
  if (pattern.empty()) pattern = job.is_array ? "slurm-%A_%a.out" : "slurm-%j.out";
  std::string path(pattern);
  if (std::erase(path, '\\') == 0)
    path = expand(pattern, job, batch_host);  // A backslash turns all codes off.
  return path.starts_with('/') ? path : join_path(job.directory, path);
}

}  // namespace cistern::coordinator
