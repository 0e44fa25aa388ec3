// Declares what the files of the SPANK plugin share. SPANK is Slurm's interface for plugins that
// run in its commands and on its nodes. plugin.cpp has the entry points, which call the functions
// here.
//
// The plugin uses none of libslurm's structures. Its hooks make no call to slurmctld, since from
// Slurm 24.11 that ends a prolog's process. It runs Slurm's commands instead.
#pragma once

#include <slurm/slurm.h>

extern "C" {  // spank.h declares the hooks outside its own extern "C" block.
#include <slurm/spank.h>
}

#include <memory>
#include <span>
#include <vector>

#include "common/base/result.hpp"

namespace cistern::spank {

/// Holds the id of a job that has a buffer. It is set for the job's tasks, so its later steps
/// inherit it.
inline constexpr const char* kJobIdVariable = "CISTERN_JOB_ID";
/// Set where a job is submitted with --bb-* options. Slurm exports it even under --export=NONE.
inline constexpr const char* kHasOptionsVariable = "SLURM_CISTERN_OPTIONS";
/// Holds the lines that carry the job's --bb-* options. It is set with spank_job_control_setenv(),
/// so the prolog sees it with "SPANK_" before its name.
inline constexpr const char* kOptionsVariable = "CISTERN_OPTIONS";
/// Holds the job's SubmissionInfo (common/control/submission_info.hpp), and is set in the same way.
inline constexpr const char* kSubmissionInfoVariable = "CISTERN_ORIGIN";

/// The arguments of one call from Slurm.
struct Hook {
  spank_t spank;
  /// The words that follow the plugin's path in plugstack.conf.
  std::span<char*> arguments;

  /// Returns a 32-bit SPANK item such as S_JOB_ID, or 0 if this hook does not have it.
  [[nodiscard]] uint32_t item(spank_item_t which) const {
    uint32_t value = 0;
    spank_get_item(spank, which, &value);
    return value;
  }
};

/// Returns the directory of bbd's socket and mounts. plugstack.conf may set it with
/// run_directory=DIR, to match bbd.toml.
std::string run_directory(const Hook& hook);

// In command_line.cpp.

/// Returns the words of this process's command line, and an empty one after them.
std::vector<std::string> command_line();
/// Returns the value of an option such as "--bb" or "-d" there. Empty if it is not given.
std::string value_of_option(std::string_view option);
/// True if the plugin is loaded in the program of this name, such as "sbatch".
bool is_program(std::string_view name);

// In submission.cpp, for sbatch, salloc and srun.

/// True if this command submits a job. False for an srun that starts a step.
bool starts_a_job();
/// Adds the --bb-* options to the command. Call it before the command reads its options.
Status register_options(const Hook& hook);
/// Checks the --bb-* options that were given, and sends them along with the job.
Status submit_options(const Hook& hook);

// In submission_info.cpp, for sbatch, salloc and srun.

/// Unsets the dependency that sbatch has inherited from an outer job. Call it before the command
/// reads its options.
Status forget_inherited_dependency(const Hook& hook);
/// Sends the job's SubmissionInfo along with it. Call it after the command has read its options.
Status send_submission_info(const Hook& hook);

// In allocation.cpp, for salloc.

/// Arranges for salloc's shell to get the buffer's variables. `options` are the lines that carry
/// its --bb-* options.
void prepare_allocation(const Hook& hook, const std::string& options);

// In step_gres.cpp, for srun.

/// Sets variables that keep a step from inheriting the buffer's GRES. Call it before srun reads its
/// options.
Status withhold_gres(const Hook& hook);
/// Unsets those variables again. Call it after srun has read its options.
Status forget_withheld_gres(const Hook& hook);

// In job_container.cpp, for slurmstepd.

/// Remembers the node's mount namespace. Call it before slurmstepd enters the job's container.
Status note_node_namespace(const Hook& hook);
/// Binds $BB_ROOT into the job's container, if it has one. Call it as root in each task.
Status show_buffer_in_container(const Hook& hook);

// In node_hooks.cpp, for the job's nodes, in the order in which Slurm calls them.

/// Has bbd start the job's buffer, and waits for the stage-in.
Status prolog(const Hook& hook);
/// Asks bbd for the tasks' variables and CPUs, once for a step. An error is kept for task_init() to
/// return.
Status user_init(const Hook& hook);
/// Makes the buffer visible in the job's container. An error is kept for task_init() to return.
Status task_init_privileged(const Hook& hook);
/// Sets a task's variables and CPUs. It is the only hook on a node whose error goes back to Slurm.
Status task_init(const Hook& hook);
/// Tells bbd that the job is over, and waits for the drain if bbd says so.
Status epilog(const Hook& hook);

}  // namespace cistern::spank
