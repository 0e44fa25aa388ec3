// Limits a worker's memory and CPU share through a scope unit, on a machine whose cgroups are
// systemd's to manage.
//
// The unit lies in system.slice beside slurmstepd's scope, since a weight counts only among
// siblings. A subtree that was delegated to bbd.service would also keep that unit from restarting.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "common/base/ids.hpp"
#include "common/base/result.hpp"

namespace cistern::node {

/// A handle on the unit, which JobDirectories makes for each call. The unit itself ends with its
/// process. Calls run busctl, and block until systemd answers.
class Scope {
 public:
  Scope(BufferId id, pid_t process);

  /// Starts the unit around the process, or changes its limit.
  [[nodiscard]] Status confine(std::optional<uint64_t> memory_bytes) const;
  /// Lowers the unit's CPU weight, so that it gets about a tenth of a CPU that a job wants too.
  [[nodiscard]] Status lower_priority() const;

 private:
  [[nodiscard]] Status set(const std::string& property, uint64_t value) const;

  std::string unit_;
  pid_t process_;
};

}  // namespace cistern::node
