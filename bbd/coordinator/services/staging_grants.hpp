// Shares the site's limits on backing storage between the jobs that are moving data.
//
// The rate is dealt out in staging grants of 50 ms each, in the order of asking. A job asks for one
// at a time, so busy jobs get equal shares whatever their size, and what a slow one leaves goes to
// the others.
#pragma once

#include <map>

#include "common/async/sync.hpp"
#include "common/control/buffer_protocol.hpp"

namespace cistern::coordinator {

/// NodeHandlers owns the one instance. Nothing in it is stored.
class StagingGrants {
 public:
  StagingGrants(Clock& clock, StagingLimits site) : clock_(clock), site_(site) {}

  /// Queues the job for a grant, and returns the grant when its time begins. If that is further off
  /// than a long poll, returns EAGAIN after the long poll.
  Async<StagingGrant> take(const RequestStagingGrant& request);

 private:
  Clock& clock_;
  StagingLimits site_;
  /// When the grants given so far run out.
  Instant granted_until_{};
  /// Until when each job counts as moving data.
  std::map<BufferId, Instant> sharers_;
};

}  // namespace cistern::coordinator
