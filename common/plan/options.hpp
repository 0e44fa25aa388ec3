// Carries the --bb options of sbatch, salloc and srun to the parser, as comment lines of a script.
//
// "#CISTERN --bb-cores=2" is one option; an option that holds a text takes a line for each of its
// own. Slurm may put these lines into the job's script, so they are not counted as lines of that.
#pragma once

#include <array>
#include <span>

#include "common/plan/directive.hpp"

namespace cistern {

inline constexpr std::string_view kCarriedPrefix = "#CISTERN";
/// The Directive= of burst_buffer.conf. It is not BB, since Slurm misreads sizes and paths.
inline constexpr std::string_view kSlurmDirective = "#CISTERN_JOB";
/// Slurm passes options around in the environment.
inline constexpr size_t kMaxOptionBytes = 64 * kKiB;

inline Error too_long_for_options() {
  return fail(E2BIG, "options can carry {} at most; put the directives in a batch script",
              format_size(kMaxOptionBytes));
}

struct OptionRule {
  const char* name;
  const char* argument;
  const char* purpose;
};

inline constexpr auto kOptionRules = std::to_array<OptionRule>({
    {"bb-capacity", "SIZE", "Give the job a burst buffer of this size, at $BB_JOB."},
    {"bb-cores", "N", "Keep so many of the job's cores on each node for the buffer."},
    {"bb-stage-in", "SRC[,DST]", "Copy SRC into the buffer before the job. May be repeated."},
    {"bb-stage-out", "SRC,DST", "Copy SRC out of the buffer after the job. May be repeated."},
    {"bb-checkpoint", "DIR", "Drain the job's checkpoints to DIR."},
    {"bb-plan", "FILE", "Read #BB directives from FILE."},
});

/// The lines for an option. The file that bb-plan or bbf names is read here.
Result<std::string> carry_option(std::string_view name, std::string_view value);
/// The same for the text of Slurm's own --bb or --bbf. Lines that are carried already stay as they
/// are, and a text that has nothing but other plugins' directives gives none.
Result<std::string> carry_slurm_text(std::string_view text);

/// Adds what carried lines ask for. An option overrides the same key in a directive.
Status add_options(std::span<const std::string_view> lines, std::vector<Directive>& directives);

}  // namespace cistern
