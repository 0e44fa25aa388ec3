// The leader's part in parity: it groups segments into stripes, and takes each stripe through the
// steps of stripe_protocol.hpp up to its commit.
//
// The planner keeps no record of stripes. If it leaves one uncommitted, the holders of its units
// dissolve it after 60 s.
#pragma once

#include "bbd/worker/replication/stripe_protocol.hpp"
#include "bbd/worker/store/rounds.hpp"

namespace cistern::replication {

/// Groups segments into stripes. `unstriped` has the candidate segments of each member. Each stripe
/// gets 2 to 8 data units and `losses` parity units, all in different failure domains. Segments
/// that fit in no stripe are left out. The caller gives each stripe its id and its epoch.
std::vector<Stripe> plan_stripes(const std::vector<MemberInfo>& members,
                                 std::vector<std::vector<store::Extent>> unstriped,
                                 uint32_t losses);

/// Every DataServer owns one, but only the leader's is sent PlanSoon, and so has work.
class StripePlanner {
 public:
  /// `losses` is how many lost members a stripe must survive.
  StripePlanner(Clock& clock, fabric::Rpc& rpc, uint32_t losses);

 private:
  Status plan_soon(const PlanSoon& request);
  /// One round: asks all members for their unstriped segments, and forms stripes of them.
  Async<> plan();
  Task<> form_concurrently(Stripe stripe, Semaphore::Permit permit, Status& outcome);
  /// Takes the members that have the stripe's units through its three steps: join, encode, commit.
  Async<> form(const Stripe& stripe);

  Clock& clock_;
  fabric::Rpc& rpc_;
  uint32_t losses_;
  uint64_t stripes_planned_ = 0;
  store::Rounds rounds_;
};

}  // namespace cistern::replication
