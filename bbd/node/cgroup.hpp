// A worker's control group, under cgroup v1 or v2, where systemd does not manage them.
//
// It lies at the top of the hierarchy, since a weight counts only among siblings, and the jobs to
// which a worker gives way are in no subtree of bbd's.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "common/base/ids.hpp"
#include "common/base/result.hpp"

namespace cistern::node {

class Cgroup {
 public:
  /// `root` is where the cgroup file systems are mounted. If none is, there is no group.
  Cgroup(const std::string& root, BufferId id);

  /// Makes the group, or changes its limit, and moves a process in. ENOTSUP if it has a limit that
  /// nothing can enforce.
  [[nodiscard]] Status confine(pid_t process, std::optional<uint64_t> memory_bytes) const;
  /// Leaves it about a tenth of a CPU that a job wants too.
  [[nodiscard]] Status give_way() const;
  /// Once its process has ended.
  void remove() const;

 private:
  /// The same under v2, and empty for a controller that is not mounted.
  std::string memory_;
  std::string cpu_;
  bool unified_ = false;
};

}  // namespace cistern::node
