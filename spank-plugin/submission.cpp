// Adds the --bb-* options to sbatch, salloc and srun, checks them, and sends them with the job.
#include <unistd.h>

#include <cstdlib>

#include "common/base/text.hpp"
#include "common/plan/options.hpp"
#include "common/plan/parser.hpp"
#include "common/system/posix.hpp"
#include "spank-plugin/hook.hpp"

namespace cistern::spank {
namespace {

using Given = std::pair<std::string_view, std::string>;

std::vector<Given>& given_options() {
  static std::vector<Given> given;
  return given;
}

int take_option(int index, const char* value, int /*remote*/) noexcept try {
  const OptionRule& rule = kOptionRules.at(static_cast<size_t>(index));
  const Given option{rule.name, rule.argument != nullptr ? value : "yes"};
  // sbatch reads its #SBATCH lines first, so that the command line overrides them.
  std::erase_if(given_options(), [&](const Given& old) {
    return option.first.starts_with("bb-stage") ? old == option : old.first == option.first;
  });
  given_options().push_back(option);
  return 0;
} catch (const std::exception&) {
  return -1;
}

/// Slurm leaves a job's options in its environment, where they would pass for a later command's.
void forget_inherited_options() {
  std::vector<std::string> inherited;
  for (const char* const* entry = environ; *entry != nullptr; ++entry) {
    const std::string_view name = split(*entry, '=').front();
    if (name.find("SLURM_SPANK_") != std::string_view::npos &&
        lowercase(name).find("_cistern_") != std::string::npos) {
      inherited.emplace_back(name);
    }
  }
  for (const std::string& name : inherited) ::unsetenv(name.c_str());
}

/// Checks the options without the script, which is not known here. The script may give the size and
/// may make the job an array, so neither is held against them.
Status check_alone(const std::string& lines) {
  JobFacts facts{.directory = "/"};
  const Status checked = status_of(parse_script(lines, facts, kGiB));
  facts.is_array = true;
  return checked || parse_script(lines, facts, kGiB) ? Status(kDone) : checked;
}

}  // namespace

bool starts_a_job() {
  return spank_context() == S_CTX_ALLOCATOR || environment_variable("SLURM_JOB_ID").empty();
}

Status register_options(const Hook& hook) {
  if (spank_remote(hook.spank) == 0 && !environment_variable("SLURM_JOB_ID").empty())
    forget_inherited_options();
  for (int index = 0; const OptionRule& rule : kOptionRules) {
    spank_option option{const_cast<char*>(rule.name),
                        const_cast<char*>(rule.argument),
                        const_cast<char*>(rule.purpose),
                        rule.argument != nullptr ? 1 : 0,
                        index++,
                        take_option};
    spank_option_register(hook.spank, &option);
  }
  return kDone;
}

Status submit_options(const Hook& hook) {
  if (spank_remote(hook.spank) != 0) return kDone;
  if (given_options().empty()) {
    spank_job_control_unsetenv(hook.spank, kOptionsVariable);
    if (starts_a_job()) ::unsetenv(kHasOptionsVariable);
    prepare_allocation(hook, "");
    return kDone;
  }
  if (!starts_a_job()) {
    return fail(EINVAL,
                "--{}: a buffer belongs to a whole job, and this is a step; give the option to "
                "sbatch or salloc, or use bbctl run",
                given_options().front().first);
  }
  std::string lines;
  for (const Given& option : given_options()) {
    TRY_LET(more, carry_option(option.first, option.second));
    lines += more;
  }
  if (lines.size() > kMaxOptionBytes) return too_long_for_options();
  TRY(check_alone(lines));
  if (spank_job_control_setenv(hook.spank, kOptionsVariable, lines.c_str(), 1) != ESPANK_SUCCESS)
    return fail(EIO, "Slurm does not take the --bb options");
  ::setenv(kHasOptionsVariable, "1", 1);
  prepare_allocation(hook, lines);
  return kDone;
}

}  // namespace cistern::spank
