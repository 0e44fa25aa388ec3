// Limits a worker's memory and CPU share through a control group, under cgroup v1 or v2. Where
// systemd manages the cgroups, scope.hpp is used instead.
//
// The group lies at the top of the hierarchy, since a weight counts only among siblings, and the
// jobs that a worker competes with are in no subtree of bbd's.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "common/base/ids.hpp"
#include "common/base/result.hpp"

namespace cistern::node {

/// Each buffer's JobDirectories owns one.
class Cgroup {
 public:
  /// `root` is where the cgroup file systems are mounted. If none is, there is no group.
  Cgroup(const std::string& root, BufferId id);

  /// Makes the group, or changes its limit, and moves a process in. ENOTSUP if a limit is given
  /// and no memory controller is mounted.
  [[nodiscard]] Status confine(pid_t process, std::optional<uint64_t> memory_bytes) const;
  /// Lowers the group's CPU weight, so that it gets about a tenth of a CPU that a job wants too.
  [[nodiscard]] Status lower_priority() const;
  /// Removes the group. Call it once its process has ended.
  void remove() const;

 private:
  /// The group's directory for each controller. The two are the same under v2, and one is empty if
  /// its controller is not mounted.
  std::string memory_;
  std::string cpu_;
  bool unified_ = false;
};

}  // namespace cistern::node
