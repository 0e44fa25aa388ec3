// What Slurm does not keep of a job's submission, and Cistern needs to run jobs in order.
//
// The plugin writes it as one line where the job is submitted. It is the user's word, and can only
// make that user's own job wait.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace cistern {

struct SubmissionInfo {
  /// A random number for each run of sbatch, by which `sbatch --wait` finds its jobs. 0 if unknown.
  uint64_t submission = 0;
  /// The job that submitted this one and does not wait for it, or 0.
  uint32_t submitter = 0;
  /// The value of --dependency, which Slurm erases once it is met.
  std::string dependency{};
};

/// "SUBMISSION SUBMITTER DEPENDENCY"
std::string to_string(const SubmissionInfo& submission_info);
/// Whatever cannot be read is left at its default.
SubmissionInfo parse_submission_info(std::string_view line);
/// Finds the line that job_submit.lua has put into a job's script or its burst buffer text.
SubmissionInfo submission_info_in(std::string_view request);

}  // namespace cistern
