// Reads and sets CPU affinity. CPUs have the kernel's numbers here, and not Slurm's.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <span>

#include "common/base/result.hpp"
#include "common/control/buffer_state.hpp"

namespace cistern {

/// Returns the CPUs that the calling thread may run on.
std::vector<uint32_t> allowed_cpus();
/// Binds a thread to `cpus`. Thread 0 is the caller.
Status run_only_on(std::span<const uint32_t> cpus, pid_t thread = 0);

/// Moves the calling task off its worker's CPUs. A task that was bound to only those gets the job's
/// other CPUs.
Status keep_off_worker_cpus(const TaskSetup& task_setup);

}  // namespace cistern
