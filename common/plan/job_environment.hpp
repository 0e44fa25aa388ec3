// What a job finds under $BB_ROOT, and the variables that point there.
#pragma once

#include <string>
#include <vector>

#include "common/plan/plan.hpp"

namespace cistern {

/// $BB_ROOT. It is the same in every run of a job, since programs keep paths in their checkpoints.
inline std::string job_root(const std::string& run_directory, uint32_t job) {
  return run_directory + "/" + std::to_string(job);
}
inline std::string mount_point(const std::string& root) { return root + "/job"; }
/// By its place in the plan, since root makes no path from what a user wrote.
inline std::string volume_point(const std::string& root, size_t index) {
  return root + "/volume-" + std::to_string(index);
}
inline std::string worker_socket(const std::string& root) { return root + "/worker.sock"; }

/// Set by `bbctl run` to the id of the Slurm job that it is in, whose tasks then keep its
/// variables.
inline constexpr const char* kPrivateSiteJobVariable = "CISTERN_SITE_JOB_ID";

/// The name, never listed, at the root of the mount by which each node reaches a directory of its
/// own.
inline constexpr std::string_view kLocalName = ".cistern-local";

struct Variable {
  std::string name;
  std::string value;
};

std::vector<Variable> job_environment(const std::string& root, const Plan& plan);
/// The names in an environment that some buffer has put there, and another job must not inherit.
std::vector<std::string> buffer_variables_in(const char* const* environment);

}  // namespace cistern
