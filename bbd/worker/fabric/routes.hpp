// The ways to a peer: one for each pair of rails, of this worker's and of the peer's.
#pragma once

#include <memory>
#include <span>

#include "bbd/worker/fabric/rails.hpp"
#include "bbd/worker/fabric/transport.hpp"
#include "common/async/clock.hpp"

namespace cistern::fabric {

/// What a peer needs to make its routes to these rails.
Bytes address_of(std::span<const Rail> rails);

struct Route {
  size_t rail = 0;
  fi_addr_t peer = FI_ADDR_NOTAVAIL;
  /// A Region has an offset into the peer's memory, and the key of its first rail. These turn them
  /// into what this rail wants, so that an address tells no key.
  uint64_t base = 0;
  uint64_t key_difference = 0;
  bool is_fallback = false;
  /// An operation has failed on it.
  Instant shunned_until{};
};

/// An operation that is under way holds a copy, which is how load is counted.
using RouteUse = std::shared_ptr<Route>;

class Routes {
 public:
  /// Pairs the home rails, and each provider's others in their order.
  static Result<Routes> make(std::span<const Rail> rails, ByteView address);
  void remove_from(std::span<const Rail> rails);

  /// Those to try, the best first. Shunned ones are left out unless all are.
  std::span<const RouteUse> in_order(Instant now);
  /// Not so for the route of a process that the peer has replaced.
  [[nodiscard]] bool can_replace(const RouteUse& failed, Instant now) const;
  /// Some rail of the peer's, in use or not, opens its memory to a key that can be guessed.
  [[nodiscard]] bool has_guessable_key() const { return has_guessable_key_; }

 private:
  bool has_guessable_key_ = false;
  std::vector<RouteUse> routes_;
};

}  // namespace cistern::fabric
