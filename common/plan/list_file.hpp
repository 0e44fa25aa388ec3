// Reads the file of a type=list directive: a source and a destination on each line.
#pragma once

#include "common/base/result.hpp"
#include "common/plan/plan.hpp"

namespace cistern {

inline constexpr size_t kMaxListBytes = 64 * kMiB;

/// Returns one Staging for each line of `text`, with its other settings taken from `list`. An error
/// in a line starts with "line N: ".
Result<std::vector<Staging>> read_list(std::string_view text, const Staging& list,
                                       const JobFacts& job);

}  // namespace cistern
