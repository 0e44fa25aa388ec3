// The leader's part in parity: plans stripes, and sees each one through to its seal.
//
// It keeps nothing. A stripe that it leaves unsealed is given up by its own holders.
#pragma once

#include "bbd/worker/replication/stripe_protocol.hpp"
#include "bbd/worker/store/rounds.hpp"

namespace cistern::replication {

/// `unstriped` has each member's segments. Those that find no company are left out.
std::vector<Stripe> plan_stripes(const std::vector<MemberInfo>& members,
                                 std::vector<std::vector<store::Extent>> unstriped,
                                 uint32_t losses);

class StripePlanner {
 public:
  StripePlanner(Clock& clock, fabric::Rpc& rpc, uint32_t losses);

 private:
  Status plan_soon(const PlanSoon& request);
  Async<> plan();
  Task<> form_beside(Stripe stripe, Semaphore::Permit permit, Status& outcome);
  Async<> form(const Stripe& stripe);

  Clock& clock_;
  fabric::Rpc& rpc_;
  uint32_t losses_;
  uint64_t stripes_planned_ = 0;
  store::Rounds rounds_;
};

}  // namespace cistern::replication
