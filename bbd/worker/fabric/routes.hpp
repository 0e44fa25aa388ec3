// The routes to one peer. A *route* pairs one of this worker's rails with one of the peer's.
#pragma once

#include <memory>
#include <span>

#include "bbd/worker/fabric/rails.hpp"
#include "bbd/worker/fabric/transport.hpp"
#include "common/async/clock.hpp"

namespace cistern::fabric {

/// Encodes these rails as a transport's address, which a peer passes to Routes::make.
Bytes address_of(std::span<const Rail> rails);

struct Route {
  /// The index of this worker's rail.
  size_t rail = 0;
  /// The peer's rail, in the address vector of this worker's rail.
  fi_addr_t peer = FI_ADDR_NOTAVAIL;
  /// A Region has an offset into the peer's memory, and the RMA key of the peer's first rail. To
  /// read it on this route, add `base` to the offset and XOR `key_difference` into the key. Only
  /// the difference is published, so that an address reveals no key.
  uint64_t base = 0;
  uint64_t key_difference = 0;
  bool is_fallback = false;
  /// After an operation has failed on this route, the route is avoided until this time.
  Instant avoided_until{};
};

/// Each operation in flight holds a reference to its route, so the reference count is the load.
using RouteRef = std::shared_ptr<Route>;

/// The libfabric transport has one for each peer.
class Routes {
 public:
  /// Makes the routes to the peer with this address. The two home rails are paired, and each
  /// provider's other rails are paired in order. EHOSTUNREACH if there is no pair.
  static Result<Routes> make(std::span<const Rail> rails, ByteView address);
  /// Removes the peer from the rails' address vectors, and forgets the routes.
  void remove_from(std::span<const Rail> rails);

  /// Returns the routes to try: the least loaded first, and fallbacks last. Avoided routes are left
  /// out, unless all are avoided.
  std::span<const RouteRef> by_preference(Instant now);
  /// True if an operation that failed on this route can be tried on one that is not avoided. False
  /// if `failed` led to an earlier process of the peer.
  [[nodiscard]] bool can_reroute(const RouteRef& failed, Instant now) const;
  /// True if any rail of the peer's, paired or not, has an RMA key that can be guessed.
  [[nodiscard]] bool has_guessable_key() const { return has_guessable_key_; }

 private:
  bool has_guessable_key_ = false;
  std::vector<RouteRef> routes_;
};

}  // namespace cistern::fabric
