#include "common/system/affinity.hpp"

#include <sched.h>

#include <algorithm>
#include <array>

namespace cistern {
namespace {

/// Room for 8,192 CPUs, the kernel's own limit.
using CpuMask = std::array<cpu_set_t, 8>;

}  // namespace

std::vector<uint32_t> allowed_cpus() {
  CpuMask mask{};
  ::sched_getaffinity(0, sizeof mask, mask.data());
  std::vector<uint32_t> cpus;
  for (uint32_t cpu = 0; cpu < 8 * sizeof mask; ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof mask, mask.data())) cpus.push_back(cpu);
  }
  return cpus;
}

Status run_only_on(std::span<const uint32_t> cpus, pid_t thread) {
  CpuMask mask{};
  for (const uint32_t cpu : cpus) CPU_SET_S(cpu, sizeof mask, mask.data());
  if (::sched_setaffinity(thread, sizeof mask, mask.data()) != 0)
    return fail_errno("cannot bind CPUs");
  return kDone;
}

Status keep_off_worker_cpus(const TaskSetup& task_setup) {
  if (task_setup.worker_cpus.empty()) return kDone;
  std::vector<uint32_t> left = allowed_cpus();
  std::erase_if(left,
                [&](uint32_t cpu) { return std::ranges::count(task_setup.worker_cpus, cpu) > 0; });
  return run_only_on(left.empty() ? task_setup.task_cpus : left);
}

}  // namespace cistern
