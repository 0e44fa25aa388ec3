#include "stage/copy/wildcards.hpp"

#include "common/base/text.hpp"

namespace cistern::stage {
namespace {

constexpr std::string_view kWildcards = "*?[";

/// `at` is the position of the first wildcard in the source.
Staging split_source(Staging directive, size_t at) {
  const std::string source = directive.source.text();
  const size_t slash = source.rfind('/', at);
  for (const std::string_view name : split(std::string_view(source).substr(slash + 1), '/'))
    directive.patterns.wildcards.emplace_back(name);
  directive.source = directive.source.truncated(std::max<size_t>(slash, 1));
  directive.type = SourceType::kAny;
  return directive;
}

}  // namespace

Task<Staging> expand_wildcards(ReadableTree& tree, Staging directive) {
  const std::string& source = directive.source.text();
  if (directive.mode == Mode::kCache) co_return directive;
  for (size_t at = source.find_first_of(kWildcards); at != std::string::npos;) {
    const size_t end = source.find('/', at);
    const Location so_far = directive.source.truncated(end);
    const auto found = co_await tree.stat(so_far, Links::kKeep);
    if (found.code() == ENOENT) co_return split_source(directive, at);
    at = source.find_first_of(kWildcards, end);
  }
  co_return directive;
}

std::vector<Staging> with_expansions(std::span<const Staging> directives) {
  std::vector<Staging> all(directives.begin(), directives.end());
  for (const Staging& directive : directives) {
    const size_t at = directive.source.text().find_first_of(kWildcards);
    if (at != std::string::npos && !directive.is_list()) all.push_back(split_source(directive, at));
  }
  return all;
}

Location written_source(const Staging& directive) {
  const std::vector<std::string>& wildcards = directive.patterns.wildcards;
  return wildcards.empty() ? directive.source : join_path(directive.source, join(wildcards, "/"));
}

}  // namespace cistern::stage
