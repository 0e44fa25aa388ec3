// Shares the site's limits on backing storage between the jobs that are moving data.
//
// The rate is dealt out in short turns, in the order of asking. A job asks for one at a time, so
// busy jobs get equal shares whatever their size, and what a slow one leaves goes to the others.
#pragma once

#include <map>

#include "common/async/sync.hpp"
#include "common/control/buffer_protocol.hpp"

namespace cistern::coordinator {

class StagingGrants {
 public:
  StagingGrants(Clock& clock, StagingLimits site) : clock_(clock), site_(site) {}

  /// Returns when the turn begins. EAGAIN after a long poll, if that is further off.
  Async<StagingGrant> take(const RequestStagingGrant& request);

 private:
  Clock& clock_;
  StagingLimits site_;
  /// The turns given so far take until then.
  Instant given_until_{};
  /// Until when each counts as moving data.
  std::map<BufferId, Instant> sharers_;
};

}  // namespace cistern::coordinator
