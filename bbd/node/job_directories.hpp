// Makes and removes the directories, the mount and the worker process that a buffer has on one
// node.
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

/// Runs `bb-worker --probe`, which opens the fabric and exits, and returns what it found. Blocks.
Result<FabricUse> probe_fabric(const FabricConfig& fabric, const std::string& coordinator);

/// Each Reservation owns one. Its calls block, and all but erase() are made on the event loop.
class JobDirectories {
 public:
  /// All runs of a job share one $BB_ROOT. While `root_is_taken` says that another run has it,
  /// unmount() and close() do nothing.
  JobDirectories(const Config& config, BufferId id, const Plan& plan,
                 std::function<bool()> root_is_taken);

  /// Returns the job's $BB_ROOT.
  [[nodiscard]] const std::string& root() const { return root_; }

  /// Makes what is missing, mounts afresh if `mount` is set, and starts the worker on `cpus`, or
  /// unpinned if that is empty. `has_served` tells the worker that the buffer has had members
  /// before. ENODEV if a device cannot be used.
  [[nodiscard]] Result<ProcessId> start_worker(const Assignment& assignment,
                                               std::span<const uint32_t> cpus, bool mount,
                                               bool has_served) const;

  /// Puts the worker in its cgroup or scope unit, with that memory limit.
  [[nodiscard]] Status confine(pid_t worker, std::optional<uint64_t> memory_bytes) const;
  /// Lowers the worker's CPU and I/O priority. With `unpin`, it may run on any CPU that bbd may.
  [[nodiscard]] Status lower_priority(pid_t worker, bool unpin) const;

  /// Unmounts and empties $BB_ROOT, but keeps the directory, which containers may have bound. It
  /// does not wait for processes that still have files open.
  Status unmount() const;
  /// Calls unmount(), and then removes $BB_ROOT itself.
  Status close() const;
  /// Deletes the buffer's data and its cgroup. It may take long, so call it on a pool thread.
  Status erase() const;

 private:
  /// Makes $BB_ROOT and mounts in it. Returns the FUSE connection of the job's mount, and then one
  /// for each volume.
  [[nodiscard]] Result<std::vector<Fd>> open_root(const Assignment& assignment) const;

  const Config& config_;
  BufferId id_;
  std::string root_;
  std::function<bool()> root_is_taken_;
  std::vector<std::string> mount_points_;
  /// The buffer's directory on each device of its pool.
  std::vector<std::string> directories_;
  Cgroup cgroup_;
};

}  // namespace cistern::node
