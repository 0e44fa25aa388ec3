// The one grammar: turns directives into a Plan, for sbatch, bbctl and the coordinator alike.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/result.hpp"
#include "common/plan/plan.hpp"

namespace cistern {

struct ParsedScript {
  /// Empty if the script has no directives.
  std::optional<Plan> plan;
  /// What was accepted but has no effect.
  std::vector<std::string> notes;
  /// Where the buffer was asked for.
  std::string buffer_place{};
};

/// An error has a line of text for each mistake: "line N: cause; fix". With a default size, a job
/// need not give one, or a buffer directive at all.
Result<ParsedScript> parse_script(std::string_view script, const JobFacts& job,
                                  std::optional<uint64_t> default_bytes_per_node = {});

}  // namespace cistern
