// Keeps a synced file's old bytes until the new ones are as safe, and puts them back after a crash.
//
// A write reaches its file before it reaches a device. So each change to a file that has ever been
// synced is journaled with an Undo, and what it replaced is not released. Within seconds, or at the
// next sync, the file is resolved: the stores secure the new bytes, and the old ones go. If a crash
// has taken new bytes, the file is rolled back instead. Files that were never synced cost nothing.
//
// A file that has the contents of a source counts as synced. What was loaded from there and has
// been lost is loaded again, and the file is rolled back to that source if its old bytes never were
// in the buffer.
#pragma once

#include <set>

#include "bbd/worker/metadata/state.hpp"
#include "bbd/worker/metadata/undo_protocol.hpp"
#include "common/runtime/log.hpp"

namespace cistern::metadata {

class Shard;

class UndoLog {
 public:
  UndoLog(Clock& clock, fabric::Rpc& rpc, Shard& shard, State& state);
  UndoLog(const UndoLog&) = delete;
  UndoLog& operator=(const UndoLog&) = delete;
  ~UndoLog() { clock_.cancel(timer_); }

  /// Applies changes to one file's contents, and adds to them what would undo them. Returns what
  /// can be released at once.
  Garbage apply(InodeId file, Changes& changes);

  /// Puts a source's bytes in the place of stored ones.
  using Reload = std::function<Async<>(InodeId, const Source&, const Mapping&)>;
  void on_lost_load(Reload reload) { reload_ = std::move(reload); }

  void mark_all_synced();
  /// Returns the first error, after it has tried every file.
  Async<> resolve_all();
  [[nodiscard]] uint64_t retained_bytes() const;

 private:
  /// Which bytes of a file are secured.
  enum class Scope : uint8_t { kChanged, kWhole };
  /// What resolving a file came to.
  enum class Verdict : uint8_t { kSafe, kLost, kRolledBack, kTryAgain };

  Async<> sync_file(const SyncFile& request);
  Async<> sync_all_files(const SyncAllFiles& request);
  Result<bool> was_synced(const WasSynced& request);
  Async<> resolve_now(const Resolve& request);

  Async<> make_file_durable(InodeId file, bool whole);
  Async<> make_entries_durable(InodeId directory);
  void watch();
  void review();
  [[nodiscard]] bool is_being_rewritten(InodeId file) const;
  Async<> resolve_each(std::vector<InodeId> files);
  Task<> resolve_beside(InodeId file, Semaphore::Permit permit, Status& outcome);
  Async<Verdict> resolve(InodeId file, Scope scope);
  Async<Verdict> try_resolving(InodeId file, Scope scope);
  /// Has the stores secure these, and returns the parts that they have lost.
  Async<std::vector<Mapping>> make_durable(const std::vector<Mapping>& mappings);
  Async<Verdict> reload(InodeId file, Source source, std::vector<Mapping> lost);
  /// False if there is nothing to put in the place of `lost`, or that has to wait.
  bool roll_back(const Inode& file, std::span<const Mapping> lost);
  bool roll_back_to_source(const Inode& file, std::span<const Mapping> lost);
  /// The attributes of a file that is being rolled back.
  Attributes note_rollback(const Inode& file, std::span<const Mapping> lost, uint64_t size);
  [[nodiscard]] bool may_roll_back_tail(const Inode& file, uint64_t tail) const;

  Clock& clock_;
  fabric::Rpc& rpc_;
  Shard& shard_;
  State& state_;
  Reload reload_;
  std::set<InodeId> resolving_;
  Signal resolved_;
  /// For the files that nobody waits for one by one.
  Semaphore resolvers_{clock_, 16};
  /// The files that had Undos at the last review.
  std::set<InodeId> seen_;
  TimerId timer_{};
  log::Recurring failed_;
};

}  // namespace cistern::metadata
