// The node's network interfaces, and which of them TCP should use.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace cistern::fabric {

struct Link {
  std::string name;
  /// Numeric.
  std::string address;
  /// 0 if its driver does not say.
  uint32_t megabits_per_second = 0;
  /// Not so a loopback, a bridge or tunnel such as containers have, or one with a link-local
  /// address.
  bool may_reach_peers = true;
};

/// Those that are running, once for each IPv4 address.
std::vector<Link> list_links();

/// The fastest of those that may reach peers, in order of name. There are none unless the node has
/// `source`, its address towards the coordinator, on one that may.
std::vector<Link> fastest_links(std::span<const Link> links, const std::string& source);

}  // namespace cistern::fabric
