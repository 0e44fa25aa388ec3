// spank_bb.so: the hooks that Slurm calls.
//
// Slurm drains a node when a prolog, an epilog or most step hooks fail. Only a failure in task_init
// fails just the job and reaches its output. So every other hook on a node succeeds, whatever
// happens, and leaves what went wrong for task_init to report.
#include <exception>

#include "common/base/text.hpp"
#include "common/control/buffer_protocol.hpp"
#include "spank-plugin/hook.hpp"

namespace cistern::spank {
namespace {

/// Runs a hook's body, logs its error, and returns true on success. No exception crosses into
/// Slurm.
bool run(Status (*body)(const Hook&), spank_t spank, int count, char** arguments) noexcept {
  try {
    const Status done = body({spank, {arguments, static_cast<size_t>(count)}});
    if (done) return true;
    for (const std::string_view line : split(done.error().message, '\n'))
      slurm_error("cistern: %s", printable(line).c_str());
  } catch (const std::exception& error) {
    slurm_error("cistern: %s", error.what());
  }
  return false;
}

/// Slurm loads only a plugin of its own release, and with a required one that it cannot load it
/// takes no job from anybody. SPANK's interface is the same in all releases from 22.05, so the
/// plugin claims to be of whichever loads it. Each release raises the API's major number by one.
unsigned running_release() noexcept {
  constexpr long kApiOf2205 = 38;
  constexpr long kApiOf2311 = 40;
  const long api = SLURM_VERSION_MAJOR(slurm_api_version());
  if (api < kApiOf2311)
    return api == kApiOf2205 ? SLURM_VERSION_NUM(22, 5, 0) : SLURM_VERSION_NUM(23, 2, 0);
  const long months = (23 * 12) + 11 + (6 * (api - kApiOf2311));
  return static_cast<unsigned>(SLURM_VERSION_NUM(months / 12, months % 12, 0));
}

}  // namespace

std::string run_directory(const Hook& hook) {
  constexpr std::string_view kKey = "run_directory=";
  std::string_view directory = kDefaultRunDirectory;
  for (const std::string_view argument : hook.arguments) {
    if (argument.starts_with(kKey)) directory = argument.substr(kKey.size());
  }
  return std::string(directory);
}

}  // namespace cistern::spank

namespace hooks = cistern::spank;

extern "C" {

// These are what the SPANK_PLUGIN macro would define, except that the version is found at run time.
extern const char plugin_name[] = "cistern";
extern const char plugin_type[] = "spank";
extern const unsigned int spank_plugin_version = 1;
extern const unsigned int plugin_version = hooks::running_release();

int slurm_spank_init(spank_t spank, int ac, char* argv[]) {
  hooks::run(hooks::register_options, spank, ac, argv);
  hooks::run(hooks::forget_inherited_dependency, spank, ac, argv);
  hooks::run(hooks::withhold_gres, spank, ac, argv);
  hooks::run(hooks::note_node_namespace, spank, ac, argv);
  return SLURM_SUCCESS;
}

int slurm_spank_init_post_opt(spank_t spank, int ac, char* argv[]) {
  hooks::run(hooks::forget_withheld_gres, spank, ac, argv);
  hooks::run(hooks::send_submission_info, spank, ac, argv);
  const bool submitted = hooks::run(hooks::submit_options, spank, ac, argv);
  return submitted || spank_remote(spank) != 0 ? SLURM_SUCCESS : SLURM_ERROR;
}

int slurm_spank_job_prolog(spank_t spank, int ac, char* argv[]) {
  hooks::run(hooks::prolog, spank, ac, argv);
  return SLURM_SUCCESS;
}

int slurm_spank_user_init(spank_t spank, int ac, char* argv[]) {
  hooks::run(hooks::user_init, spank, ac, argv);
  return SLURM_SUCCESS;
}

int slurm_spank_task_init_privileged(spank_t spank, int ac, char* argv[]) {
  hooks::run(hooks::task_init_privileged, spank, ac, argv);
  return SLURM_SUCCESS;
}

int slurm_spank_task_init(spank_t spank, int ac, char* argv[]) {
  return hooks::run(hooks::task_init, spank, ac, argv) ? SLURM_SUCCESS : SLURM_ERROR;
}

int slurm_spank_job_epilog(spank_t spank, int ac, char* argv[]) {
  hooks::run(hooks::epilog, spank, ac, argv);
  return SLURM_SUCCESS;
}

}  // extern "C"
