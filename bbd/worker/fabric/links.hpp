// Lists the node's network interfaces, and chooses those that TCP rails should use.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace cistern::fabric {

/// One IPv4 address of a network interface.
struct Link {
  std::string name;
  /// The address in numeric form, such as "10.0.0.7".
  std::string address;
  /// The link's speed, or 0 if its driver does not report one.
  uint32_t megabits_per_second = 0;
  /// False for a loopback, for a bridge or tunnel such as containers have, and for a link-local
  /// address.
  bool may_reach_peers = true;
};

/// Returns a Link for each IPv4 address of each interface that is running.
std::vector<Link> list_links();

/// Of the links that may reach peers, returns those with the highest speed, sorted by name.
/// `source` is the node's address towards the coordinator. Returns none unless `source` is itself
/// on a link that may reach peers.
std::vector<Link> fastest_links(std::span<const Link> links, const std::string& source);

}  // namespace cistern::fabric
