#include "bbd/worker/fabric/routes.hpp"

#include <algorithm>

#include "common/encoding/wire.hpp"

namespace cistern::fabric {
namespace {

/// One rail, in an address.
struct Card {
  std::string provider;
  Bytes name;
  uint64_t base = 0;
  uint64_t key_difference = 0;
  bool is_home = false;
  bool is_fallback = false;
  bool has_secret_key = false;
};

}  // namespace

Bytes address_of(std::span<const Rail> rails) {
  std::vector<Card> cards;
  for (const auto& [endpoint, is_home, is_fallback] : rails) {
    cards.push_back({endpoint.provider(), endpoint.address,
                     endpoint.remote_address(endpoint.memory.data()),
                     endpoint.key() ^ rails.front().endpoint.key(), is_home, is_fallback,
                     endpoint.has_secret_key()});
  }
  return wire::encode(cards);
}

Result<Routes> Routes::make(std::span<const Rail> rails, ByteView address) {
  TRY_LET(cards, wire::decode<std::vector<Card>>(address));
  Routes made;
  made.has_guessable_key_ = !std::ranges::all_of(cards, &Card::has_secret_key);
  // A peer whose interfaces are named has no home rail, and is then paired in order alone.
  const bool by_home = rails.back().is_home && std::ranges::any_of(cards, &Card::is_home);
  for (size_t index = 0; index < rails.size(); ++index) {
    const Rail& rail = rails[index];
    const auto card = std::ranges::find_if(cards, [&](const Card& each) {
      return each.provider == rail.endpoint.provider() &&
             (!by_home || each.is_home == rail.is_home);
    });
    if (card == cards.end()) continue;
    Route route{index, FI_ADDR_NOTAVAIL, card->base, card->key_difference,
                rail.is_fallback || card->is_fallback};
    if (fi_av_insert(rail.endpoint.peers.get(), card->name.data(), 1, &route.peer, 0, nullptr) == 1)
      made.routes_.push_back(std::make_shared<Route>(route));
    cards.erase(card);
  }
  if (!made.routes_.empty()) return made;
  return fail(EHOSTUNREACH,
              "it cannot be reached by {}; give the nodes the same [fabric] in bbd.toml",
              describe(rails));
}

void Routes::remove_from(std::span<const Rail> rails) {
  for (const RouteUse& route : std::exchange(routes_, {}))
    fi_av_remove(rails[route->rail].endpoint.peers.get(), &route->peer, 1, 0);
}

std::span<const RouteUse> Routes::in_order(Instant now) {
  std::ranges::sort(routes_, {}, [now](const RouteUse& route) {
    return std::tuple(route->shunned_until > now, route->is_fallback, route.use_count(),
                      route->rail);
  });
  const auto shunned = std::ranges::find_if(
      routes_, [now](const RouteUse& route) { return route->shunned_until > now; });
  return {routes_.begin(), shunned == routes_.begin() ? routes_.end() : shunned};
}

bool Routes::can_replace(const RouteUse& failed, Instant now) const {
  return std::ranges::count(routes_, failed) > 0 &&
         std::ranges::any_of(routes_,
                             [now](const RouteUse& route) { return route->shunned_until <= now; });
}

}  // namespace cistern::fabric
