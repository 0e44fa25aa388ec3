// What the plugin's files share: one call from Slurm, and the hooks' bodies.
//
// The plugin uses none of libslurm's structures, and its hooks make no call to slurmctld:
// from 24.11 that ends a prolog's process. It runs Slurm's commands instead.
#pragma once

#include <slurm/slurm.h>

extern "C" {  // It declares the hooks outside its own such block.
#include <slurm/spank.h>
}

#include <memory>
#include <span>
#include <vector>

#include "common/base/result.hpp"

namespace cistern::spank {

/// Set for a job's tasks, and so inherited by its later steps.
inline constexpr const char* kJobIdVariable = "CISTERN_JOB_ID";
/// Set where a job is submitted with options. Slurm exports it even under --export=NONE.
inline constexpr const char* kHasOptionsVariable = "SLURM_CISTERN_OPTIONS";
/// In the job's control environment. The prolog sees it with "SPANK_" before it.
inline constexpr const char* kOptionsVariable = "CISTERN_OPTIONS";
/// Likewise, for the job's SubmissionInfo.
inline constexpr const char* kOriginVariable = "CISTERN_ORIGIN";

struct Hook {
  spank_t spank;
  std::span<char*> arguments;

  [[nodiscard]] uint32_t item(spank_item_t which) const {
    uint32_t value = 0;
    spank_get_item(spank, which, &value);
    return value;
  }
};

/// plugstack.conf may give run_directory=DIR, to match bbd.toml.
std::string run_directory(const Hook& hook);

// In command_line.cpp.
std::vector<std::string> command_line();
/// `option` is such as "--bb" or "-d". Empty if it is not given.
std::string value_of_option(std::string_view option);
bool is_program(std::string_view name);

// In submission.cpp, for sbatch, salloc and srun.
/// False for an srun that starts a step.
bool starts_a_job();
Status register_options(const Hook& hook);
Status submit_options(const Hook& hook);

// In origin.cpp, for the same three: before they read their options, and after.
Status forget_inherited_origin(const Hook& hook);
Status submit_origin(const Hook& hook);

// In allocation.cpp, for salloc. `options` are the lines that carry its --bb-* options.
void prepare_allocation(const Hook& hook, const std::string& options);

// In step_gres.cpp, for srun: before it reads its options, and after.
Status withhold_gres(const Hook& hook);
Status forget_withheld_gres(const Hook& hook);

// In job_container.cpp, for slurmstepd: before it enters a container, and as root in each task.
Status note_node_namespace(const Hook& hook);
Status show_buffer_in_container(const Hook& hook);

// In node_hooks.cpp.
Status prolog(const Hook& hook);
Status user_init(const Hook& hook);
Status task_init_privileged(const Hook& hook);
Status task_init(const Hook& hook);
Status epilog(const Hook& hook);

}  // namespace cistern::spank
