// The stripes in which this member has a unit, and their journal "stripe.log".
//
// A stripe has data units, which are whole segments, and parity units. Each is on a different
// member. stripe_protocol.hpp describes a stripe's life cycle, and stripes.hpp drives it.
#pragma once

#include "bbd/worker/replication/stripe_protocol.hpp"
#include "bbd/worker/store/store.hpp"

namespace cistern::replication {

/// This member's unit of one stripe, as the journal has it.
struct OwnUnit {
  Stripe stripe;
  /// The unit's number in the stripe.
  uint32_t index = 0;
  /// The stripe's parity is complete, so a data unit may have no replicas any more.
  bool committed = false;
  /// The stripe is being dissolved.
  bool leaving = false;

  [[nodiscard]] bool has_data() const { return index < stripe.data.size(); }
  /// Only for a data unit.
  [[nodiscard]] const store::Extent& data() const { return stripe.data[index]; }
  [[nodiscard]] uint64_t length() const { return stripe.length(index); }
};

/// The DataServer owns one. It pins each data unit in the store, and counts the units in the quota.
class StripeTable {
 public:
  struct Entry {
    OwnUnit unit;
    Instant joined;
    /// The data unit needs replicas although the stripe is committed: it is being mirrored again,
    /// or the commit has yet to reach the replicas of the journal.
    bool wants_replicas = false;
    /// This member no longer relies on the stripe, and has recorded that.
    bool has_left = false;
    /// A task here is dissolving the stripe.
    bool dissolving = false;
  };
  using EntryPtr = std::shared_ptr<Entry>;

  StripeTable(const store::Device& device, const fabric::Rpc& rpc, store::Store& store);

  /// Reads the journal back, and deletes the parity files that it does not name. Blocks. Call it
  /// straight after the store's recovery.
  Status recover(store::RecoveryMode recovery_mode);

  /// By stripe id.
  [[nodiscard]] const std::map<SegmentId, EntryPtr>& entries() const { return entries_; }
  /// ESTALE if this member has no unit of the stripe.
  [[nodiscard]] Result<EntryPtr> find(SegmentId stripe) const;
  /// The entry of the stripe that has one of this member's segments as a data unit, or null.
  [[nodiscard]] EntryPtr find_by_segment(SegmentId segment) const;

  [[nodiscard]] bool is_in_stripe(SegmentId segment) const { return by_segment_.contains(segment); }
  /// True if parity protects the segment, or if all of it has been released and only its stripe
  /// keeps it.
  [[nodiscard]] bool needs_no_replicas(SegmentId segment) const;
  /// True if the segment relies on a stripe that is degraded.
  [[nodiscard]] bool is_exposed(SegmentId segment) const;
  /// True if a holder of one of the stripe's units has rebooted or failed over since it was
  /// planned.
  [[nodiscard]] bool is_degraded(const Stripe& stripe) const;

  /// Adds an entry in memory. save() records it.
  EntryPtr add(const OwnUnit& unit);
  /// Journals the entry's unit, and returns once that is synced and replicated.
  Async<> save(const Entry& entry);
  /// Forgets a dissolved stripe. It unpins the data unit, or deletes the parity.
  Task<> remove(const OwnUnit& unit);
  /// Call it after changing a unit's `committed`.
  void update_quota();

  /// The files of this member's parity units, each named by its stripe's id.
  store::SegmentFiles& parity_files() { return parity_files_; }
  store::Journal& journal() { return journal_; }

 private:
  struct Record;

  store::Device device_;
  const fabric::Rpc& rpc_;
  store::Store& store_;
  std::unique_ptr<store::Disk> parity_disk_;
  store::SegmentFiles parity_files_{*parity_disk_, store_.recycled_files()};
  std::map<SegmentId, EntryPtr> entries_;
  std::map<SegmentId, EntryPtr> by_segment_;
  store::Journal journal_;
};

}  // namespace cistern::replication
