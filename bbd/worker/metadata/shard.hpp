// One member's share of a buffer's metadata: the in-memory state, its journal, and the rules that
// every request follows.
//
// A handler first has its request *admitted*, which waits until no lease or transaction conflicts
// with it. It then checks the request against the state and *records* its changes, with no wait in
// between. They become one journal record, and the request is answered once that has been written.
//
// Extents that a change leaves unreferenced are its *garbage*. They are released before the answer
// too, so deleting a file frees its space at once. The garbage of a synced file is *retained*
// instead, until a crash can no longer undo the change.
#pragma once

#include "bbd/worker/metadata/leases.hpp"
#include "bbd/worker/metadata/orphans.hpp"
#include "bbd/worker/metadata/page_caches.hpp"
#include "bbd/worker/metadata/snapshots.hpp"
#include "bbd/worker/metadata/transaction_locks.hpp"
#include "bbd/worker/metadata/undo_log.hpp"
#include "bbd/worker/store/journal.hpp"
#include "common/runtime/log.hpp"

namespace cistern::metadata {

/// Awaits a task and ignores its result, so that a record which nobody waits for can be detached.
/// If an erasure is lost that way, its files are found as orphans at the next start.
inline Task<> ignore_result(Async<> recording) { std::ignore = co_await recording; }

/// Each member has one, in its MetadataServer.
class Shard {
 public:
  /// `owner` owns the root directories.
  Shard(const store::Device& device, fabric::Rpc& rpc, Owner owner, const Plan& plan,
        Limits limits);
  Shard(const Shard&) = delete;
  Shard& operator=(const Shard&) = delete;
  ~Shard() { clock_.cancel(release_timer_); }

  /// Replays the journal, and creates this shard's root directories if they are missing. Blocks.
  /// Call it once, before any request.
  Status recover(store::RecoveryMode recovery_mode);
  store::Journal& journal() { return journal_; }
  /// Call it each time the member enters an epoch. Returns the members whose processes have been
  /// replaced since the last call, and which it has passed to forget().
  std::vector<NodeId> join(const Membership& membership);
  /// Ends the leases and open references of a node whose process is gone.
  void forget(NodeId node);

  [[nodiscard]] Epoch epoch() const { return epoch_; }

  /// Returns an inode, snapshot or transaction id that this shard has never issued. Requires an
  /// earlier join().
  template <class Id>
  Id issue(Protection protection = Protection::kNone) {
    return issue_id<Id>(rpc_.self(), next_serial(), protection);
  }
  /// The protection that a new inode gets in `directory`.
  [[nodiscard]] Protection protection_in(InodeId directory) const {
    return metadata::protection_in(directory, protection_);
  }

  /// Records the driver's decision to commit a transaction on several shards. With no steps, it
  /// records that the commit is complete. It does not sync the journal.
  Async<> log_intent(TransactionId transaction, const Steps& steps);

  // For the request handlers.

  [[nodiscard]] const State& state() const { return state_; }
  Leases& leases() { return leases_; }
  TransactionLocks& locks() { return locks_; }
  Orphans& orphans() { return orphans_; }
  PageCaches& page_caches() { return page_caches_; }
  Snapshots& snapshots() { return snapshots_; }
  [[nodiscard]] int64_t now_ns() const { return clock_.wall_ns(); }

  /// False after a restart, until the nodes have reported what they have open and locked.
  [[nodiscard]] bool is_ready() const { return ready_; }
  Task<> await_ready();
  /// Waits until the shard is ready, the leases that conflict with the accesses have been recalled,
  /// and no transaction locks their inodes. That holds only until the caller next waits. EIO if a
  /// writer or a transaction's driver does not answer, or the requester has left the buffer.
  Async<> admit(std::span<const InodeAccess> accesses, Requester requester);
  /// Admits an access to one inode, and returns the inode. ENOENT if there is none.
  Async<const Inode*> admit(InodeId inode, InodeAccess::Kind kind, Requester requester);
  /// Like admit(), but also has the file's unstaged bytes before offset `end` loaded.
  Async<const Inode*> admit_loaded(InodeId inode, InodeAccess::Kind kind, Requester requester,
                                   uint64_t end = UINT64_MAX);
  /// While a Pin exists, a file's bytes are not evicted from the buffer.
  using Pin = std::shared_ptr<void>;
  /// Loads a file's unstaged bytes before offset `end` from its source.
  using LoadUnstaged = std::function<Async<Pin>(InodeId, uint64_t end)>;
  /// Sets the loader that admit_loaded() uses. The member's lazy::Fetcher supplies it.
  void on_unstaged(LoadUnstaged load_unstaged) { load_unstaged_ = std::move(load_unstaged); }
  /// Sets the function that loads a source's bytes again if a store has lost them.
  void on_lost_load(UndoLog::Reload reload) { undo_log_.on_lost_load(std::move(reload)); }

  /// These two give ENOSPC, and log a warning, if the shard has reached its Limits.
  Status check_room_for_inodes(size_t count);
  Status check_room_for_extents();
  /// True from 90% of the limit. No more write leases are granted then, since a Flush is not
  /// checked against the limit.
  [[nodiscard]] bool is_short_of_extents() const {
    return state_.extent_count >= limits_.extents / 10 * 9;
  }

  /// Applies changes to the state at once, even before the result is awaited. The returned task
  /// writes the journal, without a sync, and then releases `garbage` and the changes' own garbage.
  Async<> record(const Changes& changes, Garbage garbage = {});
  /// Like record(), for changes that may replace a file's bytes or change its size. They go through
  /// the UndoLog.
  Async<> record_contents(InodeId file, Changes changes, Garbage garbage = {});
  /// Like record(), but syncs the journal before it releases the garbage. Use it if a loss of power
  /// must not leave a file pointing at the released bytes.
  Async<> record_durably(const Changes& changes, Garbage garbage);
  /// Erases those of the inodes that have no name, are open nowhere and are not lingering. It
  /// erases nothing until the shard is ready.
  Async<> erase_orphans(const std::vector<InodeId>& inodes);
  /// Releases garbage in the background, once the journal has been synced with all that is recorded
  /// in this iteration of the event loop.
  void release_once_synced(Garbage garbage);
  /// Clears SyncState::has_unreported_error, for a file that is being truncated to nothing.
  void forget_lost_writes(InodeId file) {
    state_.inodes.at(file).sync.has_unreported_error = false;
  }
  /// Waits until the retained garbage that was queued so far has been released.
  Async<> await_releases() { return releases_.catch_up(); }

 private:
  Async<> sync(const Sync& request);
  Async<> free_retained(const FreeRetained& request);
  Async<> drop_snapshots(const DropSnapshots& request);
  Async<> drop_all_snapshots(const DropAllSnapshots& request);
  Result<InodeCount> count_inodes(const CountInodes& request);
  Result<uint64_t> count_retained(const CountRetained& request);

  /// After a restart, sends every mount a ReclaimState, and then makes the shard ready.
  Task<> request_reclaims();
  Task<> revalidate_open_references(NodeId node, std::vector<InodeId> inodes);
  uint64_t next_serial();
  void apply(const Changes& changes, Garbage& garbage);
  /// Awaits `logging`, and then releases the garbage even if that has failed.
  Async<> release_after(Async<> logging, Garbage garbage);
  /// Syncs the journal, and then releases the garbage. If the sync fails, it tries again later.
  Async<> sync_and_release(Garbage garbage);
  /// Syncs the journal, ends the lingering of these files, and erases those that are not open.
  Async<> erase_replaced(std::vector<InodeId> inodes);
  Async<> release_retained();
  /// Tells the stores to release the garbage, except for what a snapshot still reads.
  Task<> release(Garbage garbage);
  void release_later(const Garbage& garbage);

  Clock& clock_;
  fabric::Rpc& rpc_;
  Owner owner_;
  Protection protection_;
  uint32_t root_permissions_;
  Limits limits_;
  State state_;
  uint64_t serial_ = 0;
  Epoch epoch_{};
  bool ready_ = true;
  Signal readied_;
  Leases leases_;
  TransactionLocks locks_;
  Orphans orphans_;
  PageCaches page_caches_{clock_, rpc_, state_, orphans_, leases_};
  Snapshots snapshots_;
  LoadUnstaged load_unstaged_;
  Signal snapshots_dropped_{clock_};
  UndoLog undo_log_{clock_, rpc_, *this, state_};
  /// The garbage of synced files that waits for a sync of the journal: bytes that were replaced,
  /// and those of deleted files.
  Garbage replaced_;
  Garbage deleted_;
  /// The bytes in `replaced_` and `deleted_`, and those that release_retained() is releasing.
  uint64_t retained_bytes_ = 0;
  store::Rounds releases_{clock_, [this] { return release_retained(); }};
  /// Garbage whose release has failed, and is tried again after 5 s.
  Garbage unreleased_;
  TimerId release_timer_{};
  log::Recurring release_failed_;
  log::Recurring too_many_inodes_;
  log::Recurring too_many_extents_;
  store::Journal journal_;
};

}  // namespace cistern::metadata
