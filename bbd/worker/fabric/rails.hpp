// Chooses the providers and interfaces that a worker uses, and opens an endpoint on each.
#pragma once

#include <span>
#include <vector>

#include "bbd/worker/fabric/endpoint.hpp"
#include "common/site/config.hpp"

namespace cistern::fabric {

inline constexpr size_t kMaxRails = 5;

struct Rail {
  Endpoint endpoint;
  /// It leads to the coordinator, and so to the peers' rails that do.
  bool is_home = false;
  /// It is slower than the others, and is for the peers that those do not reach.
  bool is_fallback = false;
};

/// At least one. `source` is the node's numeric address towards the coordinator. Unless the
/// configuration names interfaces or another provider, TCP from there is among them, since that is
/// the one way known to work.
Result<std::vector<Rail>> open_rails(const FabricConfig& config, const std::string& source,
                                     ByteSpan memory);

/// Says how they go, and whether they leave RDMA unused that `config` should have found.
FabricUse use_of(std::span<const Rail> rails, const FabricConfig& config,
                 const std::string& source);

/// As in "verbs on mlx5_0, tcp on eth0 as a fallback".
std::string describe(std::span<const Rail> rails);

}  // namespace cistern::fabric
