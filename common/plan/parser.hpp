// The one grammar: turns directives into a Plan, for sbatch, bbctl and the coordinator alike.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/plan/plan.hpp"
#include "common/result.hpp"

namespace cistern {

struct ParsedScript {
  /// Empty if the script has no directives.
  std::optional<Plan> plan;
  /// What was accepted but has no effect.
  std::vector<std::string> notes;
};

/// An error has a line of text for each mistake: "line N: cause; fix".
Result<ParsedScript> parse_script(std::string_view script, const JobFacts& job);

}  // namespace cistern
