// Resolves the paths in directives. Nothing here touches a file system or a shell.
#pragma once

#include <string>
#include <string_view>

#include "common/base/result.hpp"
#include "common/plan/location.hpp"
#include "common/plan/plan.hpp"

namespace cistern {

/// Substitutes variables and % codes, in one pass, so that their values stay text.
Result<std::string> expand(std::string_view text, const JobFacts& job);

/// A path in the buffer, as "$BB_JOB" or "$BB_JOB/a/b" with no "." or "..".
Result<Location> resolve_buffer_path(std::string_view written, const JobFacts& job);

/// An absolute path on backing storage, without a final slash, or else one in an object store.
Result<Location> resolve_backing_path(std::string_view written, const JobFacts& job);

/// Whether the tasks of an array would each get a different path.
bool differs_between_tasks(std::string_view written);

}  // namespace cistern
