// One worker's part in stripes: serves the requests of protect/stripe_protocol.hpp.
#pragma once

#include "bbd/worker/replication/erasure.hpp"
#include "bbd/worker/replication/mirror.hpp"
#include "bbd/worker/replication/stripe_protocol.hpp"

namespace cistern::replication {

class Stripes final : private Parity {
 public:
  Stripes(const store::Device& device, fabric::Rpc& rpc, store::Store& store, Mirror& mirror,
          uint64_t capacity_bytes);
  Stripes(const Stripes&) = delete;
  Stripes& operator=(const Stripes&) = delete;
  ~Stripes() override { device_.clock.cancel(review_); }

  /// Blocks, and comes straight after the store's own recovery.
  Status recover(store::RecoveryMode recovery_mode);
  /// Comes with each epoch.
  void join_epoch();

  /// The parity that this worker keeps, each unit under its stripe's id.
  [[nodiscard]] std::vector<store::Extent> committed_parity() const;
  /// Works up to a MiB of that out again, and mends it. Returns how many bytes were read for that.
  Async<uint64_t> scrub(const store::Extent& piece, ByteSpan room);

 private:
  /// As its journal has it.
  struct Unit {
    Stripe stripe;
    uint32_t unit = 0;
    /// For a data unit, its copies may be gone.
    bool committed = false;
    bool leaving = false;

    [[nodiscard]] bool has_data() const { return unit < stripe.data.size(); }
  };

  struct Entry {
    Unit own_unit;
    Instant joined;
    /// It is being mirrored again.
    bool wants_replicas = false;
    bool has_left = false;
    bool dissolving = false;
  };
  using EntryPtr = std::shared_ptr<Entry>;
  /// By unit.
  using Failures = std::map<uint32_t, Error>;
  struct Record;

  [[nodiscard]] bool is_in_stripe(SegmentId segment) const override {
    return by_segment_.contains(segment);
  }
  [[nodiscard]] bool needs_no_replicas(SegmentId segment) const override;
  [[nodiscard]] bool is_exposed(SegmentId segment) const override;
  Async<> rebuild(const store::Extent& blocks) override;
  void note_change() override { review_soon(); }

  // How a stripe comes and goes, in stripes.cpp.
  Result<std::vector<store::Extent>> list_unstriped(const ListUnstriped& request);
  Async<> join(const JoinStripe& request);
  Task<> give_way();
  Async<> commit(const CommitStripe& request);
  Async<> leave(const LeaveStripe& request);
  Async<> hurry(const HurryStripes& request);
  Async<> mirror_again(Entry& entry);
  Task<> dissolve(EntryPtr entry);
  void review_soon();
  void review();
  void announce_unstriped();
  [[nodiscard]] bool is_unstriped(SegmentId id, const store::Segment& segment) const;
  [[nodiscard]] bool is_degraded(const Stripe& stripe) const;
  [[nodiscard]] bool is_doomed(const Entry& entry) const;
  EntryPtr adopt(const Unit& own_unit);
  Async<> save(const Entry& entry);
  void count_bytes();
  [[nodiscard]] Result<EntryPtr> find(SegmentId stripe) const;

  // Its bytes, in stripe_units.cpp.
  Async<> encode(const EncodeStripe& request);
  /// Syncs what has been written to a unit, or frees it if its stripe has gone meanwhile.
  Async<> settle_parity(SegmentId stripe, Status written);
  Async<fabric::BulkData> read(const ReadUnit& request);
  Async<uint32_t> read_own(const Unit& own_unit, uint64_t offset, ByteSpan into);
  /// Works out a range of the part's own unit from those of `sources`, and says which it failed to
  /// read.
  Task<Failures> solve(const Unit& own_unit, const std::vector<uint32_t>& sources, uint64_t offset,
                       ByteSpan into);
  Async<> add_unit(NodeId holder, ReadUnit request, const Solver& solver, uint32_t unit,
                   ByteSpan into);
  Async<> make_whole(const store::Extent& segment);

  store::Device device_;
  fabric::Rpc& rpc_;
  store::Store& store_;
  Mirror& mirror_;
  /// A longer segment stays mirrored.
  uint64_t longest_bytes_;
  std::unique_ptr<store::Disk> parity_disk_;
  store::SegmentFiles parity_{*parity_disk_, store_.recycled_files()};
  std::map<SegmentId, EntryPtr> entries_;
  std::map<SegmentId, EntryPtr> by_segment_;
  /// One segment at a time, since each takes room until it is in a new stripe.
  Semaphore mirrorer_;
  /// Few at a time, so that some are finished before the headroom is spent on beginning all.
  Semaphore dissolvers_{device_.clock, 2};
  Gate dissolving_;
  /// How long each open segment was at the last review.
  std::map<SegmentId, uint64_t> open_lengths_;
  TimerId review_{};
  store::Rounds announcements_;
  log::Recurring stuck_;
  store::Journal journal_;
};

}  // namespace cistern::replication
