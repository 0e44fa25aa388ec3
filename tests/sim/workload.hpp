// What a job does to a simulated buffer, and what it has been promised for that.
#pragma once

#include "tests/sim/cluster.hpp"
#include "tests/sim/model.hpp"

namespace cistern::sim {

/// Any call may fail. Only one that succeeds makes a promise.
class Workload {
 public:
  explicit Workload(Cluster& cluster) : cluster_(cluster) {}

  /// Makes files in a directory on backing storage, which the job then finds at the top.
  void provide_input(const std::string& directory, uint32_t count);

  /// Until stop(), or the end of the process.
  Task<> use_files(Process& process);
  Task<> save_checkpoints(Process& process);
  void stop() { stopped_ = true; }
  [[nodiscard]] bool is_idle() const;

  Async<> make_directory(Process& process);
  Async<> move_directory(Process& process);
  Async<> write_file(Process& process);
  Async<> write_large_file(Process& process);
  Async<> read_file(Process& process);
  /// Overwrites part of a synced file, appends to it, or cuts it short and writes it again.
  Async<> change_file(Process& process);
  Async<> move_file(Process& process);
  Async<> remove_file(Process& process);
  Async<> replace_file(Process& process);
  /// With a rank on each survivor.
  Async<> save(Process& process);

  KernelCacheTimeouts promises;
  /// Is shown each process that is about to replace synced bytes without a sync.
  std::function<void(Process&)> on_unsynced_change = [](Process&) {};

 private:
  struct Change {
    std::optional<uint64_t> cut_to{};
    uint64_t offset = 0;
    std::string bytes{};
    bool sync = false;
  };

  Change choose_change(size_t size);
  Async<> apply(Process& process, InodeId file, const Change& change);
  Async<> write_in_pieces(Process& process, InodeId file, uint64_t offset, std::string_view bytes);
  Async<> write(Process& process, uint32_t file, const client::Dentry& place, bool sync);
  static Task<> save_part(Process& process, CapturePart request,
                          std::shared_ptr<std::vector<Status>> outcomes);
  InodeId any_directory() { return directories_[cluster_.below(directories_.size())]; }
  /// Takes one out of `places_`, so that nobody else uses it meanwhile. Zero if there is none.
  std::pair<uint32_t, client::Dentry> take_file();

  Cluster& cluster_;
  bool stopped_ = false;
  std::multiset<const Process*> busy_;
  uint32_t numbers_issued_ = 0;
  uint64_t sequences_issued_ = 0;
  std::vector<InodeId> directories_{metadata::kFilesRoot};
  std::map<InodeId, client::Dentry> directory_places_;
  std::map<uint32_t, client::Dentry> places_;
  std::map<uint32_t, uint64_t> changes_begun_;
};

}  // namespace cistern::sim
