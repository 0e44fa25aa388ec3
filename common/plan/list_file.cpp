#include "common/plan/list_file.hpp"

#include "common/base/text.hpp"
#include "common/plan/directive.hpp"
#include "common/plan/paths.hpp"

namespace cistern {
namespace {

constexpr size_t kMaxEntries = 100'000;

Result<Staging> read_entry(std::span<const std::string> words, Staging entry, const JobFacts& job) {
  if (words.size() != 2) {
    return fail(EINVAL,
                "it has {} word{}; write a source and a destination with a space between, and "
                "quote a path that has spaces",
                words.size(), words.size() == 1 ? "" : "s");
  }
  const bool inward = entry.type == SourceType::kInwardList;
  TRY_LET(source, (inward ? resolve_backing_path : resolve_buffer_path)(words[0], job));
  TRY_LET(destination, (inward ? resolve_buffer_path : resolve_backing_path)(words[1], job));
  entry.source = std::move(source);
  entry.destination = std::move(destination);
  entry.type = SourceType::kAny;
  entry.into_directory = words[1].ends_with('/');
  return entry;
}

}  // namespace

Result<std::vector<Staging>> read_list(std::string_view text, const Staging& list,
                                       const JobFacts& job) {
  TRY_LET(plain, plain_text(text));
  std::vector<Staging> entries;
  size_t number = 0;
  for (const std::string_view line : split(plain, '\n')) {
    const std::string written_at = fmt::format("line {}", ++number);
    const auto words = read_words(line);
    if (words && words->empty()) continue;
    if (entries.size() == kMaxEntries) {
      return fail(EINVAL, "{}: more than {} entries; stage whole directories instead", written_at,
                  kMaxEntries);
    }
    auto entry = words ? read_entry(*words, list, job) : words.error();
    if (!entry) return entry.error().within(written_at);
    entries.push_back(std::move(*entry));
  }
  return entries;
}

}  // namespace cistern
