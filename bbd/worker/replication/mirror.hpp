// Replicates a member's journals and protected segments to its replica holders.
//
// Replication is asynchronous: a write does not wait for it, and a sync does. It runs in rounds.
// Each round compares the store with what each holder is known to have, and sends the difference.
// So the code that replicates a single write also fills a new holder, and checks one that has
// restarted. The shard's and the stripes' journals have rounds of their own, so that a change of
// names does not wait for data. replica_store.hpp is the receiving end.
//
// A block that cannot be read or repaired is left out, so that it does not hold up the others. It
// is remembered, so that its file's sync fails, and is tried again every 10 s.
#pragma once

#include <list>

#include "bbd/worker/replication/log_shipper.hpp"
#include "bbd/worker/replication/repairer.hpp"

namespace cistern::replication {

/// The DataServer owns one. In a buffer of one node it has nothing to do.
class Mirror {
 public:
  Mirror(const store::Device& device, fabric::Rpc& rpc, store::Store& store,
         ReplicaStates& replicas, const StripeTable& stripes, Repairer& repairer);
  Mirror(const Mirror&) = delete;
  Mirror& operator=(const Mirror&) = delete;
  ~Mirror() { clock_.cancel(retry_timer_); }

  /// Replicates a journal other than the store's from now on. The journal's syncs then wait for
  /// the replica holders.
  void ship(store::Journal& journal);
  /// Starts a round at once, since the replica set may have changed. Call it each time the member
  /// enters an epoch.
  void join();

  /// Schedules a round, after a change in which segments need replicas.
  void note_stripes_changed() { data_rounds_.note_change(); }
  /// Has the next round send a block again that is corrupt on `holder`.
  void resend(NodeId holder, const store::Extent& block);
  /// Returns once every holder has synced all changes so far, except for the damaged() blocks.
  Async<> catch_up() { return data_rounds_.catch_up(); }
  /// `observer` runs after each round.
  void on_round(std::function<void()> observer) { observer_ = std::move(observer); }

  /// The blocks in use that some holder lacks, because they could not be read here.
  [[nodiscard]] std::vector<store::Extent> damaged() const;
  /// The holders that have had all of the journals, and so could take this member over.
  [[nodiscard]] std::vector<NodeId> failover_candidates() const;
  /// How many protected bytes have yet to be replicated or rebuilt.
  [[nodiscard]] uint64_t exposed_bytes() const;
  /// True if this member is retired and cannot write its journals, and a failover would lose
  /// nothing.
  [[nodiscard]] bool device_unwritable() const;

 private:
  /// A segment, and the offset of a block in it.
  using Block = std::pair<SegmentId, uint64_t>;

  /// What one round is to replicate: the store's journal and protected segments at one instant.
  struct Inventory {
    store::JournalGeneration log;
    Lengths lengths{};
    uint64_t live_bytes = 0;
    /// Blocks that earlier rounds could not read, and that this one tries again.
    std::vector<store::Extent> retries{};
  };

  void note_store_change(std::span<const store::Extent> holes, bool urgent);
  /// How many protected bytes at least one of `holders` lacks.
  [[nodiscard]] uint64_t bytes_missing_on(std::span<const NodeId> holders) const;

  // The two kinds of round.
  Async<> ship_journals();
  Async<> ship_journals_to(NodeId node);
  Async<> ship_data();
  Status end_round(Status round);

  // A data round's steps for one holder, in order.
  Async<> update(NodeId node, const Inventory& inventory);
  /// Asks a holder's new process which segments it has.
  Async<> survey(NodeId node, ReplicaState& replica);
  /// Frees there what has been released here.
  Async<> prune(NodeId node, ReplicaState& replica, const Inventory& inventory);
  /// Sends what it lacks.
  Async<> fill(NodeId node, ReplicaState& replica, const Inventory& inventory);
  Task<> send_concurrently(NodeId node, store::Extent piece, Semaphore::Permit permit,
                           Status& outcome);
  Async<> send_piece(NodeId node, const store::Extent& piece);
  [[nodiscard]] uint64_t end_of_run(const store::Extent& piece) const;
  Async<std::optional<uint32_t>> read_piece(const store::Extent& piece, ByteSpan into);

  void note_unreadable(const store::Extent& block, const Error& cause);
  /// The blocks in `unreadable_` that still need a replica.
  [[nodiscard]] std::vector<store::Extent> unreadable_blocks() const;
  void review_unreadable(std::span<const store::Extent> retried);

  Clock& clock_;
  ThreadPool& pool_;
  fabric::Rpc& rpc_;
  store::Store& store_;
  ReplicaStates& replicas_;
  const StripeTable& stripes_;
  Repairer& repairer_;
  /// The journals given to ship().
  std::list<std::pair<store::Journal*, LogShipper>> journals_;
  /// For the store's journal, which is sent after the segments that it describes.
  LogShipper index_;
  SequenceNumbers numbers_{rpc_};
  /// Blocks that some holder lacks, each with the last round that could not read it.
  std::map<Block, uint64_t> unreadable_;
  uint64_t round_ = 0;
  TimerId retry_timer_{};
  bool retry_due_ = false;
  log::Recurring failed_;
  log::Recurring left_out_;
  std::function<void()> observer_;
  store::Rounds journal_rounds_;
  store::Rounds data_rounds_;
};

}  // namespace cistern::replication
