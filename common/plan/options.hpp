// Passes the --bb options of sbatch, salloc and srun to the parser. Each option is *carried* as a
// comment line of the script, so that one text is the job's whole request.
//
// "#CISTERN --bb-cores=2" is one option. An option whose value is a text of directives takes one
// such line for each line of that text. These lines may be put into the job's script, so they do
// not count in the line numbers of messages.
#pragma once

#include <array>
#include <span>

#include "common/plan/directive.hpp"

namespace cistern {

inline constexpr std::string_view kCarriedPrefix = "#CISTERN";
/// Starts the line that makes Slurm's burst buffer plugin take the job, as Directive= in
/// burst_buffer.conf says. It is not #BB, since Slurm would misread the sizes and paths there.
inline constexpr std::string_view kSlurmDirective = "#CISTERN_JOB";
/// The limit on all of a job's carried lines, which Slurm passes around in the environment.
inline constexpr size_t kMaxOptionBytes = 64 * kKiB;

inline Error too_long_for_options() {
  return fail(E2BIG, "options can carry {} at most; put the directives in a batch script",
              format_size(kMaxOptionBytes));
}

/// One option that the plugin adds to Slurm's commands, with its text for --help.
struct OptionRule {
  const char* name;
  /// Null if the option takes no value. It is then carried with the value "yes".
  const char* argument;
  const char* purpose;
};

inline constexpr auto kOptionRules = std::to_array<OptionRule>({
    {"bb-capacity", "SIZE", "Give the job a burst buffer of this size, at $BB_JOB."},
    {"bb-cores", "N", "Keep so many of the job's cores on each node for the buffer."},
    {"bb-intercept", nullptr,
     "Take the job's reads and writes past the kernel, with a preloaded library."},
    {"bb-stage-in", "SRC[,DST]", "Copy SRC into the buffer before the job. May be repeated."},
    {"bb-stage-out", "SRC,DST", "Copy SRC out of the buffer after the job. May be repeated."},
    {"bb-checkpoint", "DIR", "Drain the job's checkpoints to DIR."},
    {"bb-plan", "FILE", "Read #BB directives from FILE."},
});

/// Returns the lines that carry one option. For bb-plan and bbf, it reads the file that `value`
/// names.
Result<std::string> carry_option(std::string_view name, std::string_view value);
/// Returns the lines that carry the text of Slurm's own --bb or --bbf. A text that is carried
/// already stays as it is, and one that has only other plugins' directives gives no lines.
Result<std::string> carry_slurm_text(std::string_view text);

/// Adds what carried lines ask for to `directives`. An option overrides the same key in a
/// directive.
Status add_options(std::span<const std::string_view> lines, std::vector<Directive>& directives);

}  // namespace cistern
