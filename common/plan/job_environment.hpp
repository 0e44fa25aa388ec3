// The paths that a job finds under $BB_ROOT on each node, and the environment variables that point
// to them.
#pragma once

#include <string>
#include <vector>

#include "common/plan/plan.hpp"

namespace cistern {

/// Returns $BB_ROOT. It is the same in every run of a job, since programs keep paths in their
/// checkpoints.
inline std::string job_root(const std::string& run_directory, uint32_t job) {
  return run_directory + "/" + std::to_string(job);
}
/// Returns $BB_JOB, where the job's own buffer is mounted.
inline std::string mount_point(const std::string& root) { return root + "/job"; }
/// Returns where a volume is mounted. The name has its index in the plan, so that bbd, which is
/// root, never makes a path from what a user wrote.
inline std::string volume_point(const std::string& root, size_t index) {
  return root + "/volume-" + std::to_string(index);
}
inline std::string worker_socket(const std::string& root) { return root + "/worker.sock"; }

/// `bbctl run` sets this to the id of the Slurm job that it runs in. The plugin then leaves the
/// buffer variables of that job's tasks as `bbctl run` set them.
inline constexpr const char* kPrivateSiteJobVariable = "CISTERN_SITE_JOB_ID";

/// The name of $BB_LOCAL at the root of the mount. It leads to a different directory on each node,
/// and is never listed.
inline constexpr std::string_view kLocalName = ".cistern-local";

struct Variable {
  std::string name;
  std::string value;
};

/// Returns the variables to set for a job with this plan, whose $BB_ROOT is `root`.
std::vector<Variable> job_environment(const std::string& root, const Plan& plan);
inline constexpr const char* kPreloadVariable = "LD_PRELOAD";
/// Returns the path of the interception library, or "" if the plan does not ask for that. Only for
/// Cistern's own programs, which find it beside their directory.
std::string preload_for(const Plan& plan);
/// Returns a value for kPreloadVariable that has the libraries in `inherited`, and then `preload`
/// in place of any interception library that another job had. It goes last, since sanitizers must
/// be first, and profilers would otherwise miss the calls that it takes.
std::string preloads_with(std::string_view inherited, const std::string& preload);
/// Returns the names in an environment that some buffer has set, and that another job must not
/// inherit.
std::vector<std::string> buffer_variables_in(const char* const* environment);

}  // namespace cistern
