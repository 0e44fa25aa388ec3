// Which CPUs the calling process runs on, by the kernel's numbers.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <span>

#include "common/base/result.hpp"
#include "common/control/buffer_state.hpp"

namespace cistern {

std::vector<uint32_t> allowed_cpus();
/// Thread 0 is the caller.
Status run_only_on(std::span<const uint32_t> cpus, pid_t thread = 0);

/// Moves a task off its worker's CPUs. One that was bound to those alone gets the job's others.
Status keep_off_worker_cpus(const TaskSetup& task_setup);

}  // namespace cistern
