// A whole buffer in one process: real engines over the fake clock, disks and network.
#pragma once

#include <deque>

#include "bbd/worker/engine.hpp"
#include "tests/fakes/dying_tree.hpp"
#include "tests/fakes/fake_clock.hpp"
#include "tests/fakes/fake_disk.hpp"
#include "tests/fakes/fake_network.hpp"

namespace cistern::fakes {

/// The value of a result that a test needs to be a success.
template <class T>
T must(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().message);
  return std::move(*result);
}

/// Bytes that differ from place to place and from seed to seed.
std::string pattern(size_t length, uint32_t seed);

/// A real, temporary directory.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  std::string operator/(std::string_view name) const;
  void put(std::string_view name, std::string_view contents) const;
  /// Overwrites the start of a file, and leaves its inode, size and mtime as they were.
  void rewrite_in_secret(std::string_view name, std::string_view start) const;
  [[nodiscard]] std::string get(std::string_view name) const;
  /// The names in a directory, sorted, with spaces between.
  [[nodiscard]] std::string list(std::string_view name) const;

 private:
  std::string path_;
};

class FakeBuffer {
 public:
  /// `directives` are those of a job that runs in `pfs`.
  FakeBuffer(uint32_t nodes, const std::string& directives, metadata::Limits limits = {});

  worker::Engine& node(uint32_t index) { return *nodes_.at(index).engine; }
  FakeDisk& disk(uint32_t index) { return nodes_.at(index).disk; }
  FakeTransport& transport(uint32_t index) { return *nodes_.at(index).transport; }
  /// Replaces a worker that is idle by a new one, under a new epoch.
  void restart(uint32_t index, store::RecoveryMode recovery_mode = store::RecoveryMode::kRestart);
  /// The same, but it has an heir, and none of its segments.
  void lose(uint32_t index);
  /// These two strike at once, before any copying or syncing that is only due. After the second,
  /// the worker runs on what its partner had of it.
  void cut_power(uint32_t index);
  void fail_over(uint32_t index);
  /// Restarts all workers over it.
  DyingTree& make_backing_mortal();
  void put_in_one_domain();
  /// As the coordinator does for a persistent buffer.
  void admit(const ExternalClientList& external_clients);

  [[nodiscard]] const Membership& membership() const { return membership_; }
  [[nodiscard]] Assignment assignment(uint32_t index) const;

  template <class T>
  auto run(Task<T> task) {
    return clock.finish(std::move(task));
  }

  void put(uint32_t index, const std::string& path, std::string_view contents);
  /// Puts a file on backing storage, dated by the buffer's clock.
  void put_outside(const std::string& name, std::string_view text, Duration ahead = 0s);
  Result<std::string> get(uint32_t index, const std::string& path);
  uint64_t used_bytes();

  Scratch pfs;
  FakeClock clock;
  FakeNetwork network{clock};
  std::unique_ptr<stage::BackingFileSystem> backing;
  /// For the workers that start from now on.
  StagingLimits staging_limits;

 private:
  struct Node {
    FakeDisk disk;
    std::unique_ptr<FakeTransport> transport;
    std::unique_ptr<worker::Engine> engine;
  };

  void boot(uint32_t index, store::RecoveryMode recovery_mode);
  void join_all();

  Plan plan_;
  metadata::Limits limits_;
  std::deque<Node> nodes_;
  Membership membership_;
  ExternalClientList external_clients_;
};

}  // namespace cistern::fakes
