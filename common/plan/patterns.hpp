// Matches the include= and exclude= patterns, which choose what part of a directory is staged out.
//
// A pattern is read as one in .gitignore is. Without a slash it matches a name at any depth, and
// with one a path from the top of the source, where "**" stands for any number of directories. With
// a final slash it matches only directories. What holds for a directory holds for all that is in
// it, and exclusion wins.
#pragma once

#include "common/base/result.hpp"
#include "common/plan/location.hpp"
#include "common/plan/plan.hpp"

namespace cistern {

/// Reads the comma-separated patterns in one setting's value. `source` is the directive's source,
/// or empty for type=list.
Result<std::vector<std::string>> read_patterns(std::string_view written, const Location& source,
                                               const JobFacts& job);

/// Whether a directive takes a file or a directory.
enum class Verdict : uint8_t {
  kExcluded,     // An exclude= pattern matches it.
  kUnmatched,    // The source's wildcards match neither it nor anything in it.
  kNotIncluded,  // It is left out, but if it is a directory, something in it may be included.
  kIncluded,
};

/// Returns the verdict on the source directory itself, from which a walk starts.
inline Verdict verdict_on_top(const Patterns& patterns) {
  return patterns.include.empty() && patterns.wildcards.empty() ? Verdict::kIncluded
                                                                : Verdict::kNotIncluded;
}

/// Returns the verdict on one entry of a walk. `path` is relative to the source, and `above` is the
/// verdict on the entry's directory.
Verdict judge(const Patterns& patterns, Verdict above, std::string_view path, bool is_directory);
/// Returns the verdict on any location, by judging each directory from the source down to it.
/// kUnmatched if it is outside the directive's source.
Verdict judge(const Staging& directive, const Location& path, bool is_directory);

}  // namespace cistern
