// include= and exclude=: which part of a directory is staged out.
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

/// The patterns in one value, which has commas between them. `source` is empty for a list's.
Result<std::vector<std::string>> read_patterns(std::string_view written, const Location& source,
                                               const JobFacts& job);

enum class Verdict : uint8_t {
  kExcluded,   // By exclude=.
  kUnmatched,  // By the source's wildcards, with all that is in it.
  kUnnamed,    // Left out, but a directory may hold something that is included.
  kIncluded,
};

inline Verdict verdict_on_top(const Patterns& patterns) {
  return patterns.include.empty() && patterns.wildcards.empty() ? Verdict::kIncluded
                                                                : Verdict::kUnnamed;
}

/// `path` is from the top of the source, and `above` the verdict on its directory.
Verdict judge(const Patterns& patterns, Verdict above, std::string_view path, bool is_directory);
/// The same from the top down, for any path in the directive's tree. kUnmatched outside its source.
Verdict judge(const Staging& directive, const Location& path, bool is_directory);

}  // namespace cistern
