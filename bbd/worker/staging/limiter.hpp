// Holds a buffer's use of backing storage to the site's limits, on bytes per second and on
// *streams*, which are concurrent transfers.
//
// There are limits for each job, and there may be limits that all jobs share. For the shared ones
// the limiter asks the coordinator for *staging grants*. A grant is what the site's rate allows in
// 50 ms, and also says how many streams the job may have. If the coordinator does not answer,
// staging goes on at the share that the job last had.
#pragma once

#include <array>

#include "common/async/sync.hpp"
#include "common/control/buffer_state.hpp"
#include "stage/copy/work_item.hpp"

namespace cistern::worker {

/// Each member's CopyPool owns one, but the leader's does the counting for all members.
class StagingLimiter {
 public:
  /// Gets a grant from the coordinator by a RequestStagingGrant. Unless `wants_bytes`, it only
  /// learns the job's share of the streams.
  using GrantSource = std::function<Async<StagingGrant>(bool wants_bytes)>;

  StagingLimiter(Clock& clock, StagingLimits limits);

  /// Sets how grants are requested. If the limits are shared, call it before any throttle().
  void set_grant_source(GrantSource source) { grant_source_ = std::move(source); }

  [[nodiscard]] bool limits_bytes() const { return limits_.bytes_per_second || limits_.is_shared; }
  [[nodiscard]] bool limits_streams() const { return limits_.streams || limits_.is_shared; }

  /// Waits for a free stream, which is taken for as long as the result lives. The job's limit
  /// applies to its stage-ins and drains together, and separately to its fetches. Its share of the
  /// site's limit applies to all three together. But each purpose can always have one stream, since
  /// the holders of all the others may be waiting for it.
  Task<stage::StreamSlot> take_stream(stage::Purpose purpose);
  /// Returns when the rate limits allow `bytes` to be moved. Bytes that are read `ahead`, by
  /// prefetching, wait for all others.
  Task<> throttle(uint64_t bytes, bool ahead);

 private:
  /// The streams of one stage::Purpose.
  struct Lane {
    Signal freed;
    uint32_t taken = 0;
  };

  [[nodiscard]] bool has_room(const Lane& lane) const;
  /// Frees a stream. It first wakes the purpose that has the fewest, so that busy purposes get
  /// equal numbers.
  void release_stream(Lane& lane);
  /// Takes `bytes` from the job's grants, and requests more grants as needed.
  Task<> throttle_site(uint64_t bytes, bool ahead);
  Task<> request_grant(bool wants_bytes);

  Clock& clock_;
  StagingLimits limits_;
  GrantSource grant_source_;
  /// Indexed by stage::Purpose.
  std::array<Lane, 3> lanes_;
  /// The job's share of the site's streams.
  uint32_t site_streams_;
  /// When the bytes admitted so far will have been moved, at the job's own rate.
  Instant busy_until_{};

  /// Lets one caller at a time request grants, so that each job has one place in the coordinator's
  /// queue.
  Semaphore grant_lock_;
  /// How many calls of throttle_site() are under way that are not for prefetching.
  uint32_t urgent_callers_ = 0;
  /// Notified when that number falls to 0.
  Signal urgent_done_;
  /// Bytes that have been granted and not yet used.
  uint64_t credit_bytes_ = 0;
  std::optional<StagingGrant> last_grant_;
  /// When the share of streams is next requested, even if no bytes are needed: 1 s after the last
  /// request.
  Instant renew_at_{};
  /// The coordinator has failed to answer, and is not asked again before this time.
  Instant backoff_until_{};
};

}  // namespace cistern::worker
