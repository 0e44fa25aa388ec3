// The directories, the mount and the worker process that a buffer has on one node.
//
// This is the code that acts as root. Every path in it is made from the site's settings and a
// buffer's id, never from anything that a user wrote, and every operation may be repeated.
#pragma once

#include <functional>
#include <span>

#include "bbd/node/cgroup.hpp"
#include "bbd/worker/launch.hpp"
#include "common/system/posix.hpp"
#include "common/system/process.hpp"

namespace cistern::node {

/// Has a worker's program open the fabric, and end. It blocks.
Result<FabricUse> probe_fabric(const FabricConfig& fabric, const std::string& coordinator);

class JobDirectories {
 public:
  /// A job's runs have one $BB_ROOT. While `root_is_taken` says that another has it, this one
  /// leaves it alone.
  JobDirectories(const Config& config, BufferId id, const Plan& plan,
                 std::function<bool()> root_is_taken);

  /// $BB_ROOT.
  [[nodiscard]] const std::string& root() const { return root_; }

  /// Makes what is missing, mounts afresh if `mount` is set, and starts the worker. ENODEV if a
  /// device cannot be used.
  [[nodiscard]] Result<ProcessId> start_worker(const Assignment& assignment,
                                               std::span<const uint32_t> cpus, bool mount,
                                               bool has_served) const;

  /// Puts the worker in its cgroup.
  [[nodiscard]] Status confine(pid_t worker, std::optional<uint64_t> memory_bytes) const;
  /// Lowers its claim to CPUs and devices. With `unpin`, it runs on whichever CPUs are idle.
  [[nodiscard]] Status give_way(pid_t worker, bool unpin) const;

  /// Empties $BB_ROOT, which containers may have bound. It does not wait for processes that still
  /// have files open.
  Status unmount() const;
  /// Then takes it away.
  Status close() const;
  /// Deletes the data. It may take long.
  Status erase() const;

 private:
  /// The connections of the job's mount and then of its volumes'.
  [[nodiscard]] Result<std::vector<Fd>> open_root(const Assignment& assignment) const;

  const Config& config_;
  BufferId id_;
  std::string root_;
  std::function<bool()> root_is_taken_;
  std::vector<std::string> mount_points_;
  /// One on each device.
  std::vector<std::string> directories_;
  Cgroup cgroup_;
};

}  // namespace cistern::node
