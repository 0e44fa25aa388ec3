// One worker's share of a buffer's metadata: the state, and the rules that every request follows.
//
// A request is admitted, checked against the state and recorded, with no wait in between. It
// becomes one journal record, and is answered once that has been written. Extents that the change
// left unreferenced are released before the answer too, so deleting a file frees its space at once.
// Those of a synced file wait until a crash can no longer undo the change.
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

/// For a record that nobody waits for. If an erasure is lost, its files are orphans at the next
/// start.
inline Task<> unheeded(Async<> recording) { std::ignore = co_await recording; }

class Shard {
 public:
  /// `owner` owns the roots.
  Shard(const store::Device& device, fabric::Rpc& rpc, Owner owner, const Plan& plan,
        Limits limits);
  Shard(const Shard&) = delete;
  Shard& operator=(const Shard&) = delete;
  ~Shard() { clock_.cancel(release_timer_); }

  /// Blocks, and comes before any request.
  Status recover(store::RecoveryMode recovery_mode);
  store::Journal& journal() { return journal_; }
  /// Enters an epoch, and returns the workers whose process has been replaced since the last.
  std::vector<NodeId> join(const Membership& membership);
  /// Ends the leases and holds of a process that is gone.
  void forget(NodeId node);

  [[nodiscard]] Epoch epoch() const { return epoch_; }

  /// An inode or transaction id that this shard has never issued.
  template <class Id>
  Id issue(Protection protection = Protection::kNone) {
    return issue_id<Id>(rpc_.self(), next_serial(), protection);
  }
  /// That of what is made in a directory.
  [[nodiscard]] Protection protection_in(InodeId directory) const {
    return metadata::protection_in(directory, protection_);
  }

  /// Records that a transaction is to be committed on several shards or, without steps, has been.
  Async<> log_intent(TransactionId transaction, const Steps& steps);

  // For those who serve its requests.

  [[nodiscard]] const State& state() const { return state_; }
  Leases& leases() { return leases_; }
  TransactionLocks& locks() { return locks_; }
  Orphans& orphans() { return orphans_; }
  PageCaches& page_caches() { return page_caches_; }
  Snapshots& snapshots() { return snapshots_; }
  [[nodiscard]] int64_t now_ns() const { return clock_.wall_ns(); }

  /// After a restart, false until the nodes have said what they have open and locked.
  [[nodiscard]] bool is_ready() const { return ready_; }
  Task<> await_ready();
  /// Returns when no transaction and no lease stands in the way of the claims.
  Async<> admit(std::span<const InodeAccess> accesses, Requester requester);
  Async<const Inode*> admit(InodeId inode, InodeAccess::Kind kind, Requester requester);
  /// The same, and none of the file's bytes before `end` is unstaged.
  Async<const Inode*> admit_whole(InodeId inode, InodeAccess::Kind kind, Requester requester,
                                  uint64_t end = UINT64_MAX);
  /// Keeps a file's bytes in the buffer.
  using Pin = std::shared_ptr<void>;
  using BringIn = std::function<Async<Pin>(InodeId, uint64_t end)>;
  void on_unstaged(BringIn bring_in) { bring_in_ = std::move(bring_in); }
  void on_lost_load(UndoLog::Reload reload) { undo_log_.on_lost_load(std::move(reload)); }

  /// ENOSPC at the limit, with a line in the log.
  Status check_room_for_inodes(size_t count);
  Status check_room_for_extents();
  [[nodiscard]] bool is_short_of_extents() const {
    return state_.extent_count >= limits_.extents / 10 * 9;
  }

  /// Applies changes at once, and returns the task that makes them last and releases the garbage.
  Async<> record(const Changes& changes, Garbage garbage = {});
  /// The same, for changes that may replace a file's bytes or change its size. See UndoLog.
  Async<> record_contents(InodeId file, Changes changes, Garbage garbage = {});
  /// The same, for garbage that a loss of power must not bring back into use.
  Async<> record_durably(const Changes& changes, Garbage garbage);
  /// Erases those of the inodes that have no name, and that nothing else keeps.
  Async<> erase_orphans(const std::vector<InodeId>& inodes);
  /// Releases garbage in the background, once all that is recorded in this turn of the loop is
  /// safe.
  void release_once_synced(Garbage garbage);
  /// For a file that is being written afresh. See SyncState::owes_error.
  void forget_lost_writes(InodeId file) { state_.inodes.at(file).sync.owes_error = false; }
  Async<> await_releases() { return releases_.catch_up(); }

 private:
  Async<> sync(const Sync& request);
  Async<> free_retained(const FreeRetained& request);
  Async<> drop_snapshots(const DropSnapshots& request);
  Async<> drop_all_snapshots(const DropAllSnapshots& request);
  Result<InodeCount> count_inodes(const CountInodes& request);
  Result<uint64_t> count_retained(const CountRetained& request);

  Task<> request_reclaims();
  Task<> revalidate_open_references(NodeId node, std::vector<InodeId> inodes);
  uint64_t next_serial();
  void apply(const Changes& changes, Garbage& garbage);
  Async<> settle(Async<> logging, Garbage garbage);
  Async<> settle_durably(Garbage garbage);
  Async<> erase_replaced(std::vector<InodeId> inodes);
  Async<> release_retained();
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
  BringIn bring_in_;
  Signal snapshots_dropped_{clock_};
  UndoLog undo_log_{clock_, rpc_, *this, state_};
  /// Garbage of synced files that waits for the journal: what was replaced, and what was deleted.
  Garbage replaced_;
  Garbage deleted_;
  /// Of those two, and of what is on its way out of them.
  uint64_t retained_bytes_ = 0;
  store::Rounds releases_{clock_, [this] { return release_retained(); }};
  /// Garbage that has to wait for another try.
  Garbage unreleased_;
  TimerId release_timer_{};
  log::Recurring release_failed_;
  log::Recurring too_many_inodes_;
  log::Recurring too_many_extents_;
  store::Journal journal_;
};

}  // namespace cistern::metadata
