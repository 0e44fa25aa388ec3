// The facts about a job's submission that Cistern needs to run jobs in order, and that Slurm does
// not keep.
//
// The SPANK plugin writes them as one line where the job is submitted. The user could forge that
// line, but could only make the user's own job wait.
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

/// Formats the line, as "SUBMISSION SUBMITTER DEPENDENCY".
std::string to_string(const SubmissionInfo& submission_info);
/// Parses such a line. A field that cannot be read keeps its default.
SubmissionInfo parse_submission_info(std::string_view line);
/// Finds and parses the line that job_submit.lua has put into a job's script or its burst buffer
/// text. Returns the defaults if there is none.
SubmissionInfo submission_info_in(std::string_view request);

}  // namespace cistern
