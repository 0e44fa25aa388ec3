// Keeps a synced file's old bytes until the new ones are as safe, and puts them back after a crash.
//
// A write becomes part of its file before it reaches a device. So each change to a file that has
// ever been synced is journaled with an Undo, and the bytes that it replaced are not released.
// Within seconds, or at the next sync, the file is *resolved*: the stores make the new bytes
// durable, and the old ones are released. If a crash has taken new bytes, the file is rolled back
// instead. Files that were never synced cost nothing.
//
// A file that has the contents of a source counts as synced. Bytes that were loaded from the source
// and then lost are loaded again. If the file's old bytes never were in the buffer, it is rolled
// back to the source.
#pragma once

#include <set>

#include "bbd/worker/metadata/state.hpp"
#include "bbd/worker/metadata/undo_protocol.hpp"
#include "common/runtime/log.hpp"

namespace cistern::metadata {

class Shard;

/// Each Shard owns one. It serves the requests in undo_protocol.hpp, except for CountRetained.
class UndoLog {
 public:
  UndoLog(Clock& clock, fabric::Rpc& rpc, Shard& shard, State& state);
  UndoLog(const UndoLog&) = delete;
  UndoLog& operator=(const UndoLog&) = delete;
  ~UndoLog() { clock_.cancel(timer_); }

  /// Applies changes to one file's contents. If the file is synced, it appends a PutUndo to
  /// `changes`, which the caller must then journal. Returns the garbage that can be released at
  /// once.
  Garbage apply(InodeId file, Changes& changes);

  /// Loads the range of a mapping from a source again, in place of the stored bytes.
  using Reload = std::function<Async<>(InodeId, const Source&, const Mapping&)>;
  void on_lost_load(Reload reload) { reload_ = std::move(reload); }

  /// Makes every file count as synced from now on.
  void mark_all_synced();
  /// Resolves every file that has Undos. Returns the first error, after it has tried them all.
  Async<> resolve_all();
  /// The total length of the old extents that the Undos keep.
  [[nodiscard]] uint64_t retained_bytes() const;

 private:
  /// Which of a file's bytes to make durable: those that its Undos show to have changed, or all.
  enum class Scope : uint8_t { kChanged, kWhole };
  /// The outcome of resolving a file. kLost means that bytes were lost and have not been replaced.
  /// kTryAgain means that the file's extents changed during the attempt.
  enum class Verdict : uint8_t { kSafe, kLost, kRolledBack, kTryAgain };

  Async<> sync_file(const SyncFile& request);
  Async<> sync_all_files(const SyncAllFiles& request);
  Result<bool> was_synced(const WasSynced& request);
  Async<> resolve_now(const Resolve& request);

  Async<> make_file_durable(InodeId file, bool whole);
  Async<> make_entries_durable(InodeId directory);
  /// Starts the timer for review(), if any file has Undos.
  void watch();
  /// Resolves the files that already had Undos at the last review, 1.3 s ago.
  void review();
  [[nodiscard]] bool is_being_rewritten(InodeId file) const;
  Async<> resolve_each(std::vector<InodeId> files);
  Task<> resolve_with_permit(InodeId file, Semaphore::Permit permit, Status& outcome);
  Async<Verdict> resolve(InodeId file, Scope scope);
  Async<Verdict> try_resolving(InodeId file, Scope scope);
  /// Has the stores make these mappings' bytes durable, and returns the parts that they have lost.
  Async<std::vector<Mapping>> make_durable(const std::vector<Mapping>& mappings);
  Async<Verdict> reload(InodeId file, Source source, std::vector<Mapping> lost);
  /// These two put older bytes in the place of `lost`, from the Undos or from the source. They
  /// return false if there are none, or if the rollback has to wait for the file to be closed.
  bool roll_back(const Inode& file, std::span<const Mapping> lost);
  bool roll_back_to_source(const Inode& file, std::span<const Mapping> lost);
  /// Logs a rollback, notes whether the next sync must report it, and returns the file's new
  /// attributes.
  Attributes note_rollback(const Inode& file, std::span<const Mapping> lost, uint64_t size);
  [[nodiscard]] bool may_roll_back_tail(const Inode& file, uint64_t tail) const;

  Clock& clock_;
  fabric::Rpc& rpc_;
  Shard& shard_;
  State& state_;
  Reload reload_;
  /// The files for which resolve() is running. It runs only once at a time for each.
  std::set<InodeId> resolving_;
  Signal resolved_;
  /// Limits how many files resolve_each() works on at once. A request for one file needs no permit.
  Semaphore resolvers_{clock_, 16};
  /// The files that had Undos at the last review.
  std::set<InodeId> seen_;
  TimerId timer_{};
  log::Recurring failed_;
};

}  // namespace cistern::metadata
