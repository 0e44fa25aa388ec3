// Chooses the providers and network interfaces that a worker uses, and opens a *rail* on each. A
// rail is an endpoint on one interface. All rails of a transport register the same memory.
#pragma once

#include <span>
#include <vector>

#include "bbd/worker/fabric/endpoint.hpp"
#include "common/site/config.hpp"

namespace cistern::fabric {

inline constexpr size_t kMaxRails = 5;

struct Rail {
  Endpoint endpoint;
  /// This rail is on the interface that leads to the coordinator. Every node reaches the
  /// coordinator, so this rail reaches the peers' home rails.
  bool is_home = false;
  /// This rail is slower than the others, and is only for the peers that those do not reach.
  bool is_fallback = false;
};

/// Opens at least one rail, or fails. `source` is the node's numeric address towards the
/// coordinator. Unless the configuration names interfaces or a provider other than TCP, the rails
/// include a home rail with TCP from `source`, since that is the one path known to work.
Result<std::vector<Rail>> open_rails(const FabricConfig& config, const std::string& source,
                                     ByteSpan memory);

/// Describes the rails for the log and for reports. The result has a warning if they use TCP
/// although the node has an active RDMA device that `config` should have found.
FabricUse use_of(std::span<const Rail> rails, const FabricConfig& config,
                 const std::string& source);

/// Returns a text such as "verbs on mlx5_0, tcp on eth0 as a fallback".
std::string describe(std::span<const Rail> rails);

}  // namespace cistern::fabric
