// Takes this member's stripes through their life cycle: joining, committing and dissolving.
//
// stripe_protocol.hpp describes the steps. The leader starts each stripe (stripe_planner.hpp). Any
// holder of a unit dissolves it, when it is degraded, when its commit never comes, or when bytes of
// one of its segments have been released.
#pragma once

#include "bbd/worker/replication/protected_store.hpp"

namespace cistern::replication {

/// The DataServer owns one.
class Stripes {
 public:
  Stripes(Clock& clock, fabric::Rpc& rpc, ProtectedStore& store, StripeTable& table, Mirror& mirror,
          Repairer& repairer, uint64_t capacity_bytes);
  Stripes(const Stripes&) = delete;
  Stripes& operator=(const Stripes&) = delete;
  ~Stripes() { clock_.cancel(review_); }

  /// Dissolves the stripes that have been degraded. Call it each time the member enters an epoch.
  void join_epoch();

 private:
  using Entry = StripeTable::Entry;
  using EntryPtr = StripeTable::EntryPtr;

  // The handlers of stripe_protocol.hpp.
  Result<std::vector<store::Extent>> list_unstriped(const ListUnstriped& request);
  Async<> join(const JoinStripe& request);
  Async<> commit(const CommitStripe& request);
  Async<> leave(const LeaveStripe& request);
  Async<> reclaim_space(const ReclaimStripeSpace& request);

  Task<> wait_for_readers();
  /// Gives a data unit replicas again, so that it no longer needs its stripe.
  Async<> mirror_again(Entry& entry);
  /// Reads all of a segment, and repairs what is bad.
  Async<> make_whole(const store::Extent& segment);
  Task<> dissolve(EntryPtr entry);

  /// A review starts to dissolve the stripes that must go.
  void review();
  void review_soon();
  /// Tells the leader if there are segments that could go into stripes.
  void announce_unstriped();
  [[nodiscard]] bool is_unstriped(SegmentId id, const store::Segment& segment) const;
  [[nodiscard]] bool must_dissolve(const Entry& entry) const;

  Clock& clock_;
  fabric::Rpc& rpc_;
  ProtectedStore& protected_store_;
  store::Store& store_;
  StripeTable& table_;
  Mirror& mirror_;
  Repairer& repairer_;
  /// The longest segment that may go into a stripe. A longer one stays mirrored, since the headroom
  /// could not take its replica.
  uint64_t longest_bytes_;
  /// One segment is mirrored again at a time, since each takes room until it is in a new stripe.
  Semaphore mirror_lock_{clock_, 1};
  /// Few stripes are dissolved at a time, so that some finish before all have spent the headroom.
  Semaphore dissolve_permits_{clock_, 2};
  Gate dissolving_{clock_};
  /// How long each open segment was at the last review.
  std::map<SegmentId, uint64_t> open_lengths_;
  TimerId review_{};
  store::Rounds announcements_;
  log::Recurring stuck_;
};

}  // namespace cistern::replication
