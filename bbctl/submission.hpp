// Works out what can be known of a job before Slurm has seen it, for `bbctl check` and `bbctl run`.
#pragma once

#include <optional>

#include "common/plan/plan.hpp"

namespace cistern::bbctl {

struct Submission {
  JobFacts facts;
  /// The fewest nodes that the job can get, if its script says.
  std::optional<uint32_t> nodes;
  /// The job's --bb options, as the lines of common/plan/options.hpp.
  std::string options{};
};

/// Returns the facts of a job that the calling user would submit from the working directory.
JobFacts facts_here(const std::string& job_name);

/// Returns `facts` together with what a script's #SBATCH lines say of its nodes, array, name,
/// directory and buffer.
Result<Submission> read_submission(std::string_view script, JobFacts facts);

}  // namespace cistern::bbctl
