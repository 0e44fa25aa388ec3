// What a buffer may ask of backing storage: within the limits for one job, and within its turns at
// those of the whole site. The leader keeps it for all members.
#pragma once

#include <array>

#include "common/async/sync.hpp"
#include "common/control/buffer_state.hpp"
#include "stage/copy/work_item.hpp"

namespace cistern::worker {

class StagingLimiter {
 public:
  /// See RequestStagingGrant.
  using AskSite = std::function<Async<StagingGrant>(bool wants_bytes)>;

  StagingLimiter(Clock& clock, StagingLimits limits);

  /// Comes before any payment, if the limits are shared.
  void ask_site_by(AskSite ask) { ask_site_ = std::move(ask); }

  [[nodiscard]] bool limits_bytes() const { return limits_.bytes_per_second || limits_.is_shared; }
  [[nodiscard]] bool limits_streams() const { return limits_.streams || limits_.is_shared; }

  /// The job's limit holds for its stage-ins and drains together, and again for its fetches. Its
  /// share of the site's holds for all three. But each purpose can always have one stream, since
  /// all of the others may be waiting for it.
  Task<stage::StreamSlot> take_stream(stage::Purpose purpose);
  /// Returns when the bytes may move. Those that are read `ahead` wait for all others.
  Task<> throttle(uint64_t bytes, bool ahead);

 private:
  /// The streams of one purpose.
  struct Lane {
    Signal freed;
    uint32_t taken = 0;
  };

  [[nodiscard]] bool has_room(const Lane& lane) const;
  void give_back(Lane& lane);
  Task<> throttle_site(uint64_t bytes, bool ahead);
  Task<> request_grant(bool wants_bytes);

  Clock& clock_;
  StagingLimits limits_;
  AskSite ask_site_;
  /// By purpose.
  std::array<Lane, 3> lanes_;
  uint32_t site_streams_;
  /// At the job's rate, the turns given so far take until then.
  Instant paid_until_{};

  /// One payment at a time goes to the site, so that each job has one place in its queue.
  Semaphore payer_;
  uint32_t urgent_payments_ = 0;
  Signal paid_;
  uint64_t credit_bytes_ = 0;
  std::optional<StagingGrant> last_grant_;
  Instant renew_at_{};
  /// The site is not asked again until then, since it did not answer.
  Instant alone_until_{};
};

}  // namespace cistern::worker
