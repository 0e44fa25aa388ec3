// spank_bb.so: the hooks that Slurm calls.
//
// Slurm drains a node when a prolog, an epilog or most step hooks fail. Only a failure in task_init
// fails just the job and reaches its output. So every other hook on a node succeeds, whatever
// happens, and leaves what went wrong for task_init to tell.
#include <exception>

#include "common/control/buffer_protocol.hpp"
#include "common/text.hpp"
#include "spank-plugin/hook.hpp"

namespace cistern::spank {
namespace {

/// True on success. No exception crosses into Slurm.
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

}  // namespace

std::string run_directory(const Hook& hook) {
  constexpr std::string_view kKey = "run_directory=";
  std::string_view directory = kDefaultRunDirectory;
  for (const std::string_view argument : hook.arguments) {
    if (argument.starts_with(kKey)) directory = argument.substr(kKey.size());
  }
  return std::string(directory);
}

std::shared_ptr<const job_info_t> load_job(uint32_t id) {
  job_info_msg_t* reply = nullptr;
  if (slurm_load_job(&reply, id, SHOW_ALL) != SLURM_SUCCESS) return nullptr;
  const std::shared_ptr<job_info_msg_t> owned(reply, slurm_free_job_info_msg);
  // The id of an array or of a heterogeneous job brings all of its members.
  for (const job_info_t& job : std::span(reply->job_array, reply->record_count)) {
    if (job.job_id == id) return {owned, &job};
  }
  return nullptr;
}

}  // namespace cistern::spank

namespace hooks = cistern::spank;

extern "C" {

// SPANK_PLUGIN defines constants, which C++ would otherwise keep to this file.
extern const char plugin_name[];
extern const char plugin_type[];
extern const unsigned int plugin_version;
extern const unsigned int spank_plugin_version;
SPANK_PLUGIN(cistern, 1)

int slurm_spank_init(spank_t spank, int ac, char* argv[]) {
  hooks::run(hooks::register_options, spank, ac, argv);
  hooks::run(hooks::forget_inherited_origin, spank, ac, argv);
  hooks::run(hooks::withhold_gres, spank, ac, argv);
  return SLURM_SUCCESS;
}

int slurm_spank_init_post_opt(spank_t spank, int ac, char* argv[]) {
  hooks::run(hooks::forget_withheld_gres, spank, ac, argv);
  hooks::run(hooks::submit_origin, spank, ac, argv);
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

int slurm_spank_task_init(spank_t spank, int ac, char* argv[]) {
  return hooks::run(hooks::task_init, spank, ac, argv) ? SLURM_SUCCESS : SLURM_ERROR;
}

int slurm_spank_job_epilog(spank_t spank, int ac, char* argv[]) {
  hooks::run(hooks::epilog, spank, ac, argv);
  return SLURM_SUCCESS;
}

}  // extern "C"
