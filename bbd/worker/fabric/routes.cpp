#include "bbd/worker/fabric/routes.hpp"

#include <algorithm>

#include "common/encoding/wire.hpp"

namespace cistern::fabric {
namespace {

/// Describes one rail in a transport's address.
struct RailAddress {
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
  std::vector<RailAddress> rail_addresses;
  for (const auto& [endpoint, is_home, is_fallback] : rails) {
    rail_addresses.push_back({endpoint.provider(), endpoint.address,
                              endpoint.remote_address(endpoint.memory.data()),
                              endpoint.key() ^ rails.front().endpoint.key(), is_home, is_fallback,
                              endpoint.has_secret_key()});
  }
  return wire::encode(rail_addresses);
}

Result<Routes> Routes::make(std::span<const Rail> rails, ByteView address) {
  TRY_LET(rail_addresses, wire::decode<std::vector<RailAddress>>(address));
  Routes made;
  made.has_guessable_key_ = !std::ranges::all_of(rail_addresses, &RailAddress::has_secret_key);
  // A node whose configuration names its interfaces has no home rail. All rails are then paired in
  // order.
  const bool by_home =
      rails.back().is_home && std::ranges::any_of(rail_addresses, &RailAddress::is_home);
  for (size_t index = 0; index < rails.size(); ++index) {
    const Rail& rail = rails[index];
    const auto peer_rail = std::ranges::find_if(rail_addresses, [&](const RailAddress& each) {
      return each.provider == rail.endpoint.provider() &&
             (!by_home || each.is_home == rail.is_home);
    });
    if (peer_rail == rail_addresses.end()) continue;
    Route route{index, FI_ADDR_NOTAVAIL, peer_rail->base, peer_rail->key_difference,
                rail.is_fallback || peer_rail->is_fallback};
    if (fi_av_insert(rail.endpoint.peers.get(), peer_rail->name.data(), 1, &route.peer, 0,
                     nullptr) == 1)
      made.routes_.push_back(std::make_shared<Route>(route));
    rail_addresses.erase(peer_rail);
  }
  if (!made.routes_.empty()) return made;
  return fail(EHOSTUNREACH,
              "it cannot be reached by {}; give the nodes the same [fabric] in bbd.toml",
              describe(rails));
}

void Routes::remove_from(std::span<const Rail> rails) {
  for (const RouteRef& route : std::exchange(routes_, {}))
    fi_av_remove(rails[route->rail].endpoint.peers.get(), &route->peer, 1, 0);
}

std::span<const RouteRef> Routes::by_preference(Instant now) {
  std::ranges::sort(routes_, {}, [now](const RouteRef& route) {
    return std::tuple(route->avoided_until > now, route->is_fallback, route.use_count(),
                      route->rail);
  });
  const auto avoided = std::ranges::find_if(
      routes_, [now](const RouteRef& route) { return route->avoided_until > now; });
  return {routes_.begin(), avoided == routes_.begin() ? routes_.end() : avoided};
}

bool Routes::can_reroute(const RouteRef& failed, Instant now) const {
  return std::ranges::count(routes_, failed) > 0 &&
         std::ranges::any_of(routes_,
                             [now](const RouteRef& route) { return route->avoided_until <= now; });
}

}  // namespace cistern::fabric
