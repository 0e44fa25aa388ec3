// A worker's scope unit, on a machine whose cgroups are systemd's to manage.
//
// It lies in system.slice beside slurmstepd's scope, since a weight counts only among siblings. A
// subtree that was delegated to bbd.service would also keep that unit from restarting.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "common/base/ids.hpp"
#include "common/base/result.hpp"

namespace cistern::node {

/// It ends with its process. Calls block for a moment.
class Scope {
 public:
  Scope(BufferId id, pid_t process);

  /// Starts the unit around the process, or changes its limit.
  [[nodiscard]] Status confine(std::optional<uint64_t> memory_bytes) const;
  /// Leaves it about a tenth of a CPU that a job wants too.
  [[nodiscard]] Status give_way() const;

 private:
  [[nodiscard]] Status set(const std::string& property, uint64_t value) const;

  std::string unit_;
  pid_t process_;
};

}  // namespace cistern::node
