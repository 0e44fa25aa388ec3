// A whole buffer in one process, for unit tests: the real engines over the fake clock, disks and
// network. Backing storage is a real temporary directory.
//
// There is no coordinator and no FUSE mount. A test calls an engine directly, and passes the task
// to run(). Background work, such as replication, happens only while the clock runs, so call
// clock.pass() to let it finish. For random faults under the coordinator's decisions, see
// tests/sim.
#pragma once

#include <deque>

#include "bbd/worker/engine.hpp"
#include "tests/fakes/dying_tree.hpp"
#include "tests/fakes/fake_clock.hpp"
#include "tests/fakes/fake_disk.hpp"
#include "tests/fakes/fake_network.hpp"

namespace cistern::fakes {

/// Returns the result's value. Throws its error, which fails the test, if it has none.
template <class T>
T must(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().message);
  return std::move(*result);
}

/// Returns `length` pseudo-random bytes, which are always the same for the same seed.
std::string pattern(size_t length, uint32_t seed);

/// A real temporary directory, which the destructor removes. Each `name` is a path relative to it.
/// The calls throw if they fail.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  /// Returns the full path of `name`.
  std::string operator/(std::string_view name) const;
  /// Creates or replaces a file, and makes its parent directories.
  void put(std::string_view name, std::string_view contents) const;
  /// Overwrites the start of a file, and leaves its inode, size and mtime as they were. Only its
  /// ctime shows the change.
  void rewrite_in_secret(std::string_view name, std::string_view start) const;
  [[nodiscard]] std::string get(std::string_view name) const;
  /// Returns the names in a directory, sorted and separated by spaces.
  [[nodiscard]] std::string list(std::string_view name) const;

 private:
  std::string path_;
};

/// A test makes one, or derives its fixture from it. Nodes are numbered from 0, and node 0 is the
/// leader. Each is a failure domain of its own, and its replica holders are the nodes after it.
class FakeBuffer {
 public:
  /// Starts all workers, but stages nothing in. `directives` are the `#BB` lines of a job whose
  /// working directory is `pfs`.
  FakeBuffer(uint32_t nodes, const std::string& directives, metadata::Limits limits = {});

  /// Returns the node's engine. Restarting the node, by any call below, destroys that engine and
  /// its transport.
  worker::Engine& node(uint32_t index) { return *nodes_.at(index).engine; }
  FakeDisk& disk(uint32_t index) { return nodes_.at(index).disk; }
  FakeTransport& transport(uint32_t index) { return *nodes_.at(index).transport; }
  /// Replaces a worker by a new one on the same disk, in a new epoch. The old one must be idle.
  void restart(uint32_t index, store::RecoveryMode recovery_mode = store::RecoveryMode::kRestart);
  /// Like restart(), but the member comes back as failed over to the next node, with its journals
  /// and none of its segments.
  void lose(uint32_t index);
  /// Restarts a worker with only what its disk had synced. Just 10 ms pass first, so replication
  /// and syncs that are due later do not happen.
  void cut_power(uint32_t index);
  /// Like cut_power(), but the disk is replaced by what the member's first replica holder has of
  /// it. The member then counts as failed over to that node, though node(index) still returns it.
  void fail_over(uint32_t index);
  /// Wraps `backing` in a DyingTree, restarts all workers on that, and returns it.
  DyingTree& make_backing_mortal();
  /// Puts all members in the same failure domain, in a new epoch.
  void put_in_one_domain();
  /// Sets the external clients of all members, as the coordinator does for a persistent buffer.
  void admit(const ExternalClientList& external_clients);

  [[nodiscard]] const Membership& membership() const { return membership_; }
  [[nodiscard]] Assignment assignment(uint32_t index) const;

  /// Runs the clock until the task has finished, and returns its result.
  template <class T>
  auto run(Task<T> task) {
    return clock.finish(std::move(task));
  }

  /// Writes a new file and its parent directories through that node. `path` is like "$BB_JOB/file".
  void put(uint32_t index, const std::string& path, std::string_view contents);
  /// Puts a file on backing storage, as another job would, dated `ahead` of the fake clock.
  void put_outside(const std::string& name, std::string_view text, Duration ahead = 0s);
  /// Reads a whole file through that node.
  Result<std::string> get(uint32_t index, const std::string& path);
  /// Returns how much of the whole buffer's capacity is in use, including replicas and parity.
  uint64_t used_bytes();

  /// Backing storage (the parallel file system), for the test's own direct access.
  Scratch pfs;
  FakeClock clock;
  FakeNetwork network{clock};
  /// The tree through which all workers reach backing storage.
  std::unique_ptr<stage::BackingFileSystem> backing;
  /// The site's limits on staging. A change applies only to workers that start after it.
  StagingLimits staging_limits;

 private:
  struct Node {
    FakeDisk disk;
    std::unique_ptr<FakeTransport> transport;
    std::unique_ptr<worker::Engine> engine;
  };

  void boot(uint32_t index, store::RecoveryMode recovery_mode);
  /// Begins a new epoch on every node, and lets a second pass.
  void join_all();

  Plan plan_;
  metadata::Limits limits_;
  std::deque<Node> nodes_;
  Membership membership_;
  ExternalClientList external_clients_;
};

}  // namespace cistern::fakes
