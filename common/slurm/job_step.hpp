// Builds the srun command that starts one of Cistern's own programs on the nodes of an allocation.
#pragma once

#include <string>
#include <vector>

namespace cistern {

/// Returns srun and its options, to which the caller appends the program. It runs one task on each
/// node, beside the job's own steps and whatever the job's options are. Every task gets the
/// standard input, and one that fails ends them all.
inline std::vector<std::string> srun_on_each(const std::string& name, const std::string& node_list,
                                             size_t nodes) {
  const std::string count = std::to_string(nodes);
  return {"srun",
          "--job-name=" + name,
          "--nodelist=" + node_list,
          "--nodes=" + count,
          "--ntasks=" + count,
          "--ntasks-per-node=1",
          "--distribution=cyclic",
          "--overlap",
          "--whole",
          "--gres=none",
          "--cpu-bind=none",
          "--mpi=none",
          "--kill-on-bad-exit=1",
          "--input=all",
          "--export=ALL",
          "--chdir=/"};
}

}  // namespace cistern
