#include "bbd/worker/replication/stripe_planner.hpp"

namespace cistern::replication {
namespace {

/// Bounds the cost of a rebuild, which reads as many units as the stripe has data units.
constexpr size_t kMaxDataUnits = 8;

/// Members, sorted by how many unstriped segments they have, then by how many parity units they
/// have been given, and then by id.
using Order = std::set<std::tuple<size_t, size_t, uint32_t>>;

/// Chooses the members with the most unstriped segments, one from each failure domain that is not
/// yet in `domains`.
std::vector<uint32_t> choose_data_members(const Order& order,
                                          const std::vector<MemberInfo>& members,
                                          std::set<uint64_t>& domains) {
  std::vector<uint32_t> data_members;
  for (auto next = order.rbegin(); next != order.rend() && data_members.size() < kMaxDataUnits;
       ++next) {
    const auto [unstriped, parity_units, node] = *next;
    if (unstriped == 0) break;
    if (domains.insert(members[node].domain).second) data_members.push_back(node);
  }
  return data_members;
}

}  // namespace

std::vector<Stripe> plan_stripes(const std::vector<MemberInfo>& members,
                                 std::vector<std::vector<store::Extent>> unstriped,
                                 uint32_t losses) {
  for (auto& segments : unstriped) std::ranges::sort(segments, {}, &store::Extent::length);
  std::vector<size_t> parity_units(members.size());
  // Parity goes to the members with the fewest unstriped segments, so that all members run out of
  // segments together.
  const auto sort_key = [&](uint32_t node) {
    return std::tuple(unstriped[node].size(), parity_units[node], node);
  };
  Order order;
  for (uint32_t node = 0; node < members.size(); ++node) order.insert(sort_key(node));
  for (std::vector<Stripe> stripes;;) {
    Stripe stripe;
    std::set<uint64_t> domains;
    for (auto next = order.begin(); next != order.end() && stripe.parity_holders.size() < losses;
         ++next) {
      const uint32_t node = std::get<2>(*next);
      if (members[node].holds_replicas() && domains.insert(members[node].domain).second)
        stripe.parity_holders.push_back(NodeId{node});
    }
    const std::vector<uint32_t> data_members = choose_data_members(order, members, domains);
    if (stripe.parity_holders.size() < losses || data_members.size() < 2) return stripes;

    for (const NodeId parity_holder : stripe.parity_holders) {
      order.erase(sort_key(raw(parity_holder)));
      ++parity_units[raw(parity_holder)];
      order.insert(sort_key(raw(parity_holder)));
    }
    for (const uint32_t node : data_members) {
      order.erase(sort_key(node));
      stripe.data.push_back(unstriped[node].back());
      unstriped[node].pop_back();
      order.insert(sort_key(node));
    }
    stripes.push_back(std::move(stripe));
  }
}

StripePlanner::StripePlanner(Clock& clock, fabric::Rpc& rpc, uint32_t losses)
    : clock_(clock), rpc_(rpc), losses_(losses), rounds_(clock, [this] { return plan(); }) {
  rpc.service().add(this, &StripePlanner::plan_soon);
}

Status StripePlanner::plan_soon(const PlanSoon& /*request*/) {
  rounds_.note_change();
  return kDone;
}

Async<> StripePlanner::plan() {
  const ListUnstriped request;
  CO_TRY_LET(unstriped, co_await rpc_.call_all(request));
  std::vector<MemberInfo> members;
  members.reserve(rpc_.node_count());
  for (uint32_t node = 0; node < rpc_.node_count(); ++node)
    members.push_back(rpc_.member(NodeId{node}));
  std::vector<Stripe> stripes = plan_stripes(members, std::move(unstriped), losses_);
  const Epoch epoch = rpc_.epoch();
  const uint64_t incarnation = first_serial(rpc_.member(rpc_.self()).since);

  Status outcome = kDone;
  Semaphore in_flight(clock_, std::max(rpc_.node_count() / 2, 1U));
  Gate forming(clock_);
  for (Stripe& stripe : stripes) {
    stripe.id = SegmentId{incarnation + ++stripes_planned_};
    stripe.planned = epoch;
    Semaphore::Permit permit = co_await in_flight.acquire();
    if (outcome) forming.spawn(form_concurrently(stripe, std::move(permit), outcome));
  }
  co_await forming.join();
  co_return outcome;
}

Task<> StripePlanner::form_concurrently(Stripe stripe, [[maybe_unused]] Semaphore::Permit permit,
                                        Status& outcome) {
  const Status formed = co_await form(stripe);
  if (formed) co_return;
  if (formed.code() != ESTALE) outcome = formed;
  const LeaveStripe leave{stripe.id};
  // If this fails, the holders dissolve the stripe when its commit times out.
  std::ignore = co_await rpc_.call(stripe.holder(0), leave);
}

Async<> StripePlanner::form(const Stripe& stripe) {
  const JoinStripe join{stripe};
  for (uint32_t unit = 0; unit < stripe.units(); ++unit)
    CO_TRY(co_await rpc_.call(stripe.holder(unit), join));
  const EncodeStripe encode{stripe.id};
  for (const NodeId parity_holder : stripe.parity_holders)
    CO_TRY(co_await rpc_.call(parity_holder, encode));
  const CommitStripe commit{stripe.id};
  for (uint32_t unit = 0; unit < stripe.units(); ++unit)
    CO_TRY(co_await rpc_.call(stripe.holder(unit), commit));
  co_return kDone;
}

}  // namespace cistern::replication
