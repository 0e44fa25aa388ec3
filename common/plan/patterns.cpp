#include "common/plan/patterns.hpp"

#include <fnmatch.h>

#include <algorithm>

#include "common/base/text.hpp"
#include "common/plan/paths.hpp"

namespace cistern {
namespace {

/// A comma in brackets or after a backslash is part of its pattern.
std::vector<std::string_view> split_at_commas(std::string_view text) {
  std::vector<std::string_view> pieces;
  size_t start = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '\\') {
      ++at;
    } else if (text[at] == '[' && text.find(']', at + 2) != std::string_view::npos) {
      at = text.find(']', at + 2);
    } else if (text[at] == ',') {
      pieces.push_back(text.substr(start, at - start));
      start = at + 1;
    }
  }
  pieces.push_back(text.substr(start));
  return pieces;
}

/// Escapes `text` into a pattern that matches only that text.
std::string literally(std::string_view text) {
  std::string pattern;
  for (const char c : text) {
    if (std::string_view("*?[\\").find(c) != std::string_view::npos) pattern += '\\';
    pattern += c;
  }
  return pattern;
}

/// Makes a path in the buffer relative to the source: "$BB_JOB/out/tmp" becomes "/tmp" for the
/// source "$BB_JOB/out".
Result<std::string> from_buffer_path(std::string_view written, const Location& source,
                                     const JobFacts& job) {
  TRY_LET(path, resolve_buffer_path(written, job));
  if (source.empty() || path == source || !is_within(path, source)) {
    return fail(EINVAL, "{} is not under the source; write a pattern from the source's top",
                quote(written));
  }
  return path.suffix_after(source) + (written.ends_with('/') ? "/" : "");
}

Result<std::string> read_pattern(std::string_view written, const Location& source,
                                 const JobFacts& job) {
  const bool in_buffer = std::ranges::any_of(
      std::array{"$BB_JOB", "${BB_JOB}", "$DW_JOB_STRIPED", "${DW_JOB_STRIPED}"},
      [&](const char* root) { return written.starts_with(root); });
  TRY_LET(pattern, in_buffer ? from_buffer_path(written, source, job) : expand(written, job));
  if (pattern.starts_with("./")) pattern.erase(0, 1);
  const std::vector<std::string_view> names = split(pattern, '/');
  if (pattern.find_first_not_of('/') == std::string::npos || pattern.starts_with('!') ||
      std::ranges::count(names, "..") + std::ranges::count(names, ".") > 0) {
    return fail(EINVAL, "{} is no pattern for what is in the source; write one such as '*.h5'",
                quote(written));
  }
  return pattern;
}

bool matches_name(std::string_view pattern, std::string_view name, int flags = 0) {
  return ::fnmatch(std::string(pattern).c_str(), std::string(name).c_str(), flags) == 0;
}

/// Matches a path component by component. Only the last "**" ever has to backtrack, so the time is
/// at most the product of the lengths.
bool matches_names(std::span<const std::string_view> pattern,
                   std::span<const std::string_view> path) {
  size_t next = 0;
  std::optional<std::pair<size_t, size_t>> after_stars;
  for (size_t at = 0; at < path.size();) {
    if (next < pattern.size() && pattern[next] == "**") {
      after_stars = {++next, at};
    } else if (next < pattern.size() && matches_name(pattern[next], path[at])) {
      ++next;
      ++at;
    } else if (after_stars) {
      next = after_stars->first;
      at = ++after_stars->second;
    } else {
      return false;
    }
  }
  return next == pattern.size();
}

bool matches(std::string_view pattern, std::string_view path, bool is_directory) {
  if (pattern.ends_with('/')) {
    if (!is_directory) return false;
    pattern.remove_suffix(1);
  }
  if (pattern.find('/') == std::string_view::npos) return matches_name(pattern, name_of(path));
  std::vector<std::string_view> names = split(pattern, '/');
  std::erase(names, "");
  return matches_names(names, split(path, '/'));
}

}  // namespace

Result<std::vector<std::string>> read_patterns(std::string_view written, const Location& source,
                                               const JobFacts& job) {
  for (size_t at = written.find('{'); at != std::string_view::npos;
       at = written.find('{', at + 1)) {
    if (at == 0 || (written[at - 1] != '$' && written[at - 1] != '\\')) {
      return fail(EINVAL, "{} has braces, which no shell expands; list the patterns, as in {}",
                  quote(written), "'*.h5,*.log'");
    }
  }
  JobFacts facts = job;
  for (std::string* text : {&facts.name, &facts.user, &facts.home}) *text = literally(*text);
  std::vector<std::string> patterns;
  for (const std::string_view piece : split_at_commas(written)) {
    TRY_LET(pattern, read_pattern(trim(piece), source, facts));
    patterns.push_back(std::move(pattern));
  }
  return patterns;
}

Verdict judge(const Patterns& patterns, Verdict above, std::string_view path, bool is_directory) {
  const auto names_it = [&](const std::string& one) { return matches(one, path, is_directory); };
  if (std::ranges::any_of(patterns.exclude, names_it)) return Verdict::kExcluded;
  if (above == Verdict::kIncluded) return Verdict::kIncluded;
  const auto level = static_cast<size_t>(std::ranges::count(path, '/'));
  if (level < patterns.wildcards.size()) {
    if (!matches_name(patterns.wildcards[level], name_of(path), FNM_PERIOD))
      return Verdict::kUnmatched;
    if (level + 1 < patterns.wildcards.size()) return Verdict::kNotIncluded;
  }
  return patterns.include.empty() || std::ranges::any_of(patterns.include, names_it)
             ? Verdict::kIncluded
             : Verdict::kNotIncluded;
}

Verdict judge(const Staging& directive, const Location& path, bool is_directory) {
  if (directive.is_list() || !is_within(path, directive.source)) return Verdict::kUnmatched;
  Verdict verdict = verdict_on_top(directive.patterns);
  if (path == directive.source) return is_directory ? verdict : Verdict::kIncluded;
  const std::string rest = path.suffix_after(join_path(directive.source, ""));
  for (size_t end = 0; end != std::string_view::npos && verdict >= Verdict::kNotIncluded;) {
    end = rest.find('/', end + 1);
    verdict = judge(directive.patterns, verdict, std::string_view(rest).substr(0, end),
                    is_directory || end != std::string_view::npos);
  }
  return verdict;
}

}  // namespace cistern
