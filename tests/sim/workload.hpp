// The calls that a simulated job makes on its buffer, and the record of what it may then expect.
#pragma once

#include "tests/sim/cluster.hpp"
#include "tests/sim/model.hpp"

namespace cistern::sim {

/// A scenario makes one for its Cluster. Each operation runs on the given process, which must be
/// serving the job, and picks its files at random. Any operation may fail, and only one that
/// succeeds adds a guarantee to `expected`.
class Workload {
 public:
  explicit Workload(Cluster& cluster) : cluster_(cluster) {}

  /// Makes `count` files in that directory of backing storage, and expects them in the buffer's top
  /// directory. Call it before the job starts, with directives that bring the directory in.
  void provide_input(const std::string& directory, uint32_t count);

  /// Runs random file operations, with pauses, until stop() or the death of the process.
  Task<> use_files(Process& process);
  /// Calls save() at intervals of up to 20 s, whenever `process` is the first of the survivors. It
  /// ends as use_files() does.
  Task<> save_checkpoints(Process& process);
  void stop() { stopped_ = true; }
  /// True if neither of those two loops is running on any surviving process.
  [[nodiscard]] bool is_idle() const;

  Async<> make_directory(Process& process);
  Async<> move_directory(Process& process);
  /// Creates and writes a new file. It syncs three files in four.
  Async<> write_file(Process& process);
  /// Like write_file(), for a file of at least two blocks.
  Async<> write_large_file(Process& process);
  /// Reads a whole file, and aborts the run if the model does not allow its contents.
  Async<> read_file(Process& process);
  /// Overwrites part of a synced file, appends to it, or truncates it and writes it again.
  Async<> change_file(Process& process);
  Async<> move_file(Process& process);
  Async<> remove_file(Process& process);
  /// Writes a new file, and renames it over the name "current-NODE".
  Async<> replace_file(Process& process);
  /// Saves a checkpoint with one rank on each surviving node, and waits until it is committed.
  Async<> save(Process& process);

  /// What the checks of checks.hpp may expect, given the operations so far.
  Expectations expected;
  /// Called when a process is about to replace synced bytes without a sync, so that a scenario can
  /// aim a crash at that window.
  std::function<void(Process&)> on_unsynced_change = [](Process&) {};

 private:
  /// One change to a file: an optional truncation, a write, and an optional sync.
  struct Change {
    std::optional<uint64_t> cut_to{};
    uint64_t offset = 0;
    std::string bytes{};
    bool sync = false;
  };

  Change choose_change(size_t size);
  Async<> apply(Process& process, InodeId file, const Change& change);
  Async<> write_in_pieces(Process& process, InodeId file, uint64_t offset, std::string_view bytes);
  Async<> write(Process& process, uint32_t file, const client::Dentry& dentry, bool sync);
  static Task<> save_part(Process& process, CapturePart request,
                          std::shared_ptr<std::vector<Status>> outcomes);
  InodeId any_directory() { return directories_[cluster_.below(directories_.size())]; }
  /// Takes a random file out of `dentries_`, so that no other operation uses it until it is put
  /// back. The file's number is zero if there is none.
  std::pair<uint32_t, client::Dentry> take_file();

  Cluster& cluster_;
  bool stopped_ = false;
  /// The process of each loop that has not ended.
  std::multiset<const Process*> busy_;
  uint32_t numbers_issued_ = 0;
  uint64_t sequences_issued_ = 0;
  std::vector<InodeId> directories_{metadata::kFilesRoot};
  std::map<InodeId, client::Dentry> directory_dentries_;
  /// The dentry of each file that an operation may pick, by the file's number.
  std::map<uint32_t, client::Dentry> dentries_;
  /// How many changes each file has had, so that a read can tell whether it raced with one.
  std::map<uint32_t, uint64_t> changes_begun_;
};

}  // namespace cistern::sim
