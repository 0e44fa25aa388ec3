#include "bbd/protect/striper.hpp"

namespace cistern::protect {
namespace {

/// A rebuild reads so many units for each that it makes.
constexpr size_t kMaxDataUnits = 8;

/// Members by their loose segments, then the parity that they have been given, then their number.
using Order = std::set<std::tuple<size_t, size_t, uint32_t>>;

/// Those with most to give, one from each domain that the stripe does not have yet.
std::vector<uint32_t> choose_givers(const Order& order, const std::vector<Member>& members,
                                    std::set<uint64_t>& domains) {
  std::vector<uint32_t> givers;
  for (auto next = order.rbegin(); next != order.rend() && givers.size() < kMaxDataUnits; ++next) {
    const auto [loose, kept, node] = *next;
    if (loose == 0) break;
    if (domains.insert(members[node].domain).second) givers.push_back(node);
  }
  return givers;
}

}  // namespace

std::vector<Stripe> plan_stripes(const std::vector<Member>& members,
                                 std::vector<std::vector<store::Extent>> loose, uint32_t losses) {
  for (auto& segments : loose) std::ranges::sort(segments, {}, &store::Extent::length);
  std::vector<size_t> kept(members.size());
  // The keepers have least to give, so that all members run out together.
  const auto place_of = [&](uint32_t node) {
    return std::tuple(loose[node].size(), kept[node], node);
  };
  Order order;
  for (uint32_t node = 0; node < members.size(); ++node) order.insert(place_of(node));
  for (std::vector<Stripe> stripes;;) {
    Stripe stripe;
    std::set<uint64_t> domains;
    for (auto next = order.begin(); next != order.end() && stripe.keepers.size() < losses; ++next) {
      const uint32_t node = std::get<2>(*next);
      if (members[node].keeps_copies() && domains.insert(members[node].domain).second)
        stripe.keepers.push_back(NodeId{node});
    }
    const std::vector<uint32_t> givers = choose_givers(order, members, domains);
    if (stripe.keepers.size() < losses || givers.size() < 2) return stripes;

    for (const NodeId keeper : stripe.keepers) {
      order.erase(place_of(raw(keeper)));
      ++kept[raw(keeper)];
      order.insert(place_of(raw(keeper)));
    }
    for (const uint32_t node : givers) {
      order.erase(place_of(node));
      stripe.data.push_back(loose[node].back());
      loose[node].pop_back();
      order.insert(place_of(node));
    }
    stripes.push_back(std::move(stripe));
  }
}

Striper::Striper(Clock& clock, fabric::Rpc& rpc, uint32_t losses)
    : clock_(clock), rpc_(rpc), losses_(losses), rounds_(clock, [this] { return plan(); }) {
  rpc.service().add(this, &Striper::plan_soon);
}

Status Striper::plan_soon(const PlanSoon& /*request*/) {
  rounds_.note_change();
  return kDone;
}

Async<> Striper::plan() {
  const ListLoose request;
  CO_TRY_LET(loose, co_await rpc_.call_all(request));
  std::vector<Member> members;
  members.reserve(rpc_.node_count());
  for (uint32_t node = 0; node < rpc_.node_count(); ++node)
    members.push_back(rpc_.member(NodeId{node}));
  std::vector<Stripe> stripes = plan_stripes(members, std::move(loose), losses_);
  const Epoch epoch = rpc_.epoch();
  const uint64_t life = first_serial(rpc_.member(rpc_.self()).since);

  Status outcome = kDone;
  Semaphore room(clock_, std::max(rpc_.node_count() / 2, 1U));
  Gate forming(clock_);
  for (Stripe& stripe : stripes) {
    stripe.id = SegmentId{life + ++stripes_planned_};
    stripe.planned = epoch;
    Semaphore::Permit permit = co_await room.acquire();
    if (outcome) forming.spawn(form_beside(stripe, std::move(permit), outcome));
  }
  co_await forming.join();
  co_return outcome;
}

Task<> Striper::form_beside(Stripe stripe, [[maybe_unused]] Semaphore::Permit permit,
                            Status& outcome) {
  const Status formed = co_await form(stripe);
  if (formed) co_return;
  if (formed.code() != ESTALE) outcome = formed;
  const LeaveStripe leave{stripe.id};
  std::ignore = co_await rpc_.call(stripe.holder(0), leave);  // Or they do so in time.
}

Async<> Striper::form(const Stripe& stripe) {
  const JoinStripe join{stripe};
  for (uint32_t unit = 0; unit < stripe.units(); ++unit)
    CO_TRY(co_await rpc_.call(stripe.holder(unit), join));
  const EncodeStripe encode{stripe.id};
  for (const NodeId keeper : stripe.keepers) CO_TRY(co_await rpc_.call(keeper, encode));
  const SealStripe seal{stripe.id};
  for (uint32_t unit = 0; unit < stripe.units(); ++unit)
    CO_TRY(co_await rpc_.call(stripe.holder(unit), seal));
  co_return kDone;
}

}  // namespace cistern::protect
