// Turns a script's directives into a Plan. The plugin, bbctl and the coordinator all use this one
// parser, so they agree. site_rules.hpp adds the checks that depend on the site.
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
  /// Messages about settings that were accepted but have no effect.
  std::vector<std::string> notes;
  /// Where the buffer was asked for, such as "line 3", for messages.
  std::string buffer_written_at{};
};

/// Parses a script. An error has one line for each mistake, in the form "line N: cause; fix". If
/// `default_bytes_per_node` is given, a job need not give a size, or a buffer directive at all.
Result<ParsedScript> parse_script(std::string_view script, const JobFacts& job,
                                  std::optional<uint64_t> default_bytes_per_node = {});

}  // namespace cistern
