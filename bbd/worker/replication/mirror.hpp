// Copies a worker's journals and protected segments to its partners, behind the writers' backs.
//
// A round compares what there is with what each partner has, so a new partner is filled, and one
// that has restarted is checked, by the code that copies a single write. The other journals have
// rounds of their own, so that a change of names does not wait for data.
//
// A block that cannot be read is left out, since it must not hold up the others' copies. It is
// remembered, so that its file's sync fails, and it is tried again every few seconds.
#pragma once

#include "bbd/worker/replication/log_shipper.hpp"
#include "bbd/worker/store/store.hpp"
#include "common/runtime/log.hpp"

namespace cistern::replication {

/// What a mirror has to know of stripes.
class Parity {
 public:
  virtual ~Parity() = default;

  [[nodiscard]] virtual bool is_in_stripe(SegmentId segment) const = 0;
  [[nodiscard]] virtual bool needs_no_replicas(SegmentId segment) const = 0;
  /// It relies on a stripe that may have lost a unit.
  [[nodiscard]] virtual bool is_exposed(SegmentId segment) const = 0;
  /// Puts back whole blocks, up to a MiB of them.
  virtual Async<> rebuild(const store::Extent& blocks) = 0;
  /// A protected segment has grown, or has been released.
  virtual void note_change() = 0;
};

class Mirror final : private store::Guardian {
 public:
  Mirror(const store::Device& device, fabric::Rpc& rpc, store::Store& store);
  Mirror(const Mirror&) = delete;
  Mirror& operator=(const Mirror&) = delete;
  ~Mirror() override { clock_.cancel(retry_timer_); }

  /// For a journal other than the store's.
  void ship(store::Journal& journal);
  void set_parity(Parity& parity) { parity_ = &parity; }
  void note_stripes_changed() { data_rounds_.note_change(); }
  Async<> catch_up() override { return data_rounds_.catch_up(); }
  Async<> repair(const store::Extent& extent) override;
  /// Mends up to a MiB of a segment, and has the next round replace any bad copy of it. Returns how
  /// many bytes were read for that.
  Async<uint64_t> scrub(const store::Extent& piece, ByteSpan room);
  void note_repair(uint64_t bytes);

  /// Comes with each epoch.
  void join();
  void on_round(std::function<void()> observer) { observer_ = std::move(observer); }

  /// The partners that could stand in for this worker.
  [[nodiscard]] std::vector<NodeId> failover_candidates() const;
  /// See Usage.
  [[nodiscard]] uint64_t exposed_bytes() const;
  /// See WorkerReport.
  [[nodiscard]] bool is_spent() const;
  [[nodiscard]] uint64_t repaired_blocks() const { return repaired_blocks_; }

 private:
  using Lengths = std::map<SegmentId, uint64_t>;
  /// A segment, and the offset of a block in it.
  using Block = std::pair<SegmentId, uint64_t>;

  /// The protected segments at one instant.
  struct Inventory {
    store::JournalGeneration log;
    Lengths lengths{};
    uint64_t live_bytes = 0;
    /// Blocks that earlier rounds could not read, and that this one tries again.
    std::vector<store::Extent> retries{};
  };

  /// What one process of a partner is known to have.
  struct ReplicaState {
    Epoch incarnation{};
    Lengths copied{};
    std::optional<uint64_t> reserved_bytes{};
    bool unsynced = false;
    /// Still to be punched out there.
    std::vector<store::Extent> holes{};
    /// Blocks that have gone bad there.
    std::vector<store::Extent> corrupt{};
  };

  void note_change(std::span<const store::Extent> holes, bool large) override;
  [[nodiscard]] std::vector<store::Extent> damaged() const override;

  /// What some of those partners lack.
  [[nodiscard]] uint64_t bytes_missing_on(std::span<const NodeId> nodes) const;

  Async<> ship_names();
  Async<> ship_names_to(NodeId node);
  Async<> ship_data();
  /// What is left of those in `unreadable_`.
  [[nodiscard]] std::vector<store::Extent> unreadable_blocks() const;
  void review_unreadable(std::span<const store::Extent> retried);
  Status conclude(Status round);
  Async<> update(NodeId node, const Inventory& inventory);
  Async<> survey(NodeId node, ReplicaState& replica_holder);
  Async<> prune(NodeId node, ReplicaState& replica_holder, const Inventory& inventory);
  Async<> fill(NodeId node, ReplicaState& replica_holder, const Inventory& inventory);
  Task<> copy_beside(NodeId node, store::Extent piece, Semaphore::Permit permit, Status& outcome);
  Async<> copy(NodeId node, const store::Extent& piece);
  Async<uint32_t> read_piece(const store::Extent& piece, ByteSpan into);
  void note_unreadable(const store::Extent& block, const Error& cause);

  // In mirror_repairs.cpp.
  Async<> replace_missing();
  Async<> repair_in_turn(const store::Extent& piece);
  Async<> repair_piece(const store::Extent& piece);
  [[nodiscard]] bool has_copied(NodeId node, const store::Extent& piece) const;
  Async<> repair_block(const store::Extent& block);
  Async<> restore_from(NodeId replica_holder, const store::Extent& block);

  Clock& clock_;
  fabric::Rpc& rpc_;
  store::Store& store_;
  Pool& pool_;
  Parity* parity_ = nullptr;
  std::list<std::pair<store::Journal*, LogShipper>> names_;
  LogShipper index_;
  SequenceNumbers numbers_{rpc_};
  std::map<NodeId, ReplicaState> replicas_;
  uint64_t repaired_blocks_ = 0;
  /// See Store::take_missing.
  std::vector<store::Extent> missing_;
  uint32_t replacements_tried_ = 0;
  /// Blocks that some partner lacks, each with the last round that could not read it.
  std::map<Block, uint64_t> unreadable_;
  uint64_t round_ = 0;
  TimerId retry_timer_{};
  bool retry_due_ = false;
  /// By segment, and the number of the piece in it.
  std::set<std::pair<SegmentId, uint64_t>> under_repair_;
  Signal repair_ended_{clock_};
  log::Recurring failed_;
  log::Recurring repaired_;
  log::Recurring left_out_;
  std::function<void()> observer_;
  store::Rounds name_rounds_;
  store::Rounds data_rounds_;
  store::Rounds replacements_;
};

}  // namespace cistern::replication
