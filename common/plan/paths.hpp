// Resolves the paths in directives. Nothing here touches a file system or a shell.
#pragma once

#include <string>
#include <string_view>

#include "common/base/result.hpp"
#include "common/plan/location.hpp"
#include "common/plan/plan.hpp"

namespace cistern {

/// Substitutes variables such as $USER and codes such as %j. It makes one pass, so their values are
/// not expanded again. EINVAL for a variable that cannot be known at submission.
Result<std::string> expand(std::string_view text, const JobFacts& job);

/// Resolves a path in the buffer to "$BB_JOB" or "$BB_JOB/a/b", with no "." or "..". EINVAL if it
/// does not start with $BB_JOB or $DW_JOB_STRIPED, or leads out of the buffer.
Result<Location> resolve_buffer_path(std::string_view written, const JobFacts& job);

/// Resolves a path on backing storage to a location in an object store, or to an absolute path
/// without a final slash. A relative path starts from the job's working directory.
Result<Location> resolve_backing_path(std::string_view written, const JobFacts& job);

/// True if each task of a job array would get a different path from `written`.
bool differs_between_tasks(std::string_view written);

}  // namespace cistern
