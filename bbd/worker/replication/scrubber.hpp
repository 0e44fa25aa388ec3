// Finds and repairs damage in bytes that nobody reads, before a loss makes them the only ones.
//
// A pass reads this member's segments, their replicas and the parity that it holds, at a limited
// rate. Replicas and parity have no checksums of their own, so they are compared with data that has
// passed its checksums.
#pragma once

#include "bbd/worker/replication/mirror.hpp"
#include "common/site/config.hpp"

namespace cistern::replication {

/// The DataServer owns one.
class Scrubber {
 public:
  Scrubber(Clock& clock, fabric::Rpc& rpc, store::Store& store, const ReplicaStates& replicas,
           const StripeTable& stripes, StripeCodec& codec, Repairer& repairer, Mirror& mirror)
      : clock_(clock),
        rpc_(rpc),
        store_(store),
        replicas_(replicas),
        stripes_(stripes),
        codec_(codec),
        repairer_(repairer),
        mirror_(mirror) {}
  Scrubber(const Scrubber&) = delete;
  Scrubber& operator=(const Scrubber&) = delete;
  ~Scrubber() { clock_.cancel(timer_); }

  /// Schedules the first pass for one interval from now, unless the interval is 0.
  void start(const ScrubConfig& config);

 private:
  void schedule_pass();
  Task<> pass();
  Task<> scrub_segment(SegmentId id, ByteSpan scratch);
  /// Repairs up to a MiB of a segment, and has the mirror replace its corrupt replicas. Returns how
  /// many bytes were read, on all members together.
  Async<uint64_t> scrub_piece(const store::Extent& piece, ByteSpan scratch);
  /// True if `holder` has been sent all of the piece, and is still meant to have it.
  [[nodiscard]] bool has_replica(NodeId holder, const store::Extent& piece) const;
  Task<> scrub_parity(const store::Extent& unit, ByteSpan scratch);
  Task<> throttle(uint64_t bytes);

  Clock& clock_;
  fabric::Rpc& rpc_;
  store::Store& store_;
  const ReplicaStates& replicas_;
  const StripeTable& stripes_;
  StripeCodec& codec_;
  Repairer& repairer_;
  Mirror& mirror_;
  ScrubConfig config_;
  TimerId timer_{};
  log::Recurring beyond_repair_;
};

}  // namespace cistern::replication
