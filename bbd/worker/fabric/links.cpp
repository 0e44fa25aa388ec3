#include "bbd/worker/fabric/links.hpp"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <array>
#include <memory>

#include "common/system/posix.hpp"

namespace cistern::fabric {
namespace {

/// Runs an ethtool command. /sys has the same facts, but may show another network namespace.
template <class Command>
bool ask_driver(const std::string& name, Command& command) {
  const Fd socket(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ifreq request{};
  name.copy(&request.ifr_name[0], IFNAMSIZ - 1);
  request.ifr_data = reinterpret_cast<char*>(&command);
  return ::ioctl(socket.get(), SIOCETHTOOL, &request) == 0;
}

Link describe(const ifaddrs& entry) {
  std::array<char, INET_ADDRSTRLEN> text{};
  ::inet_ntop(AF_INET, &reinterpret_cast<const sockaddr_in*>(entry.ifa_addr)->sin_addr, text.data(),
              text.size());
  Link link{entry.ifa_name, text.data()};

  ethtool_cmd settings{.cmd = ETHTOOL_GSET};
  if (ask_driver(link.name, settings) && static_cast<int32_t>(ethtool_cmd_speed(&settings)) > 0)
    link.megabits_per_second = ethtool_cmd_speed(&settings);
  ethtool_drvinfo about{.cmd = ETHTOOL_GDRVINFO};
  const std::string driver = ask_driver(link.name, about) ? &about.driver[0] : "";
  link.may_reach_peers = (entry.ifa_flags & (IFF_LOOPBACK | IFF_POINTOPOINT)) == 0 &&
                         driver != "bridge" && driver != "tun" &&
                         !link.address.starts_with("169.254.");
  return link;
}

}  // namespace

std::vector<Link> list_links() {
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) return {};
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, ::freeifaddrs);
  std::vector<Link> links;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const bool is_ipv4 = entry->ifa_addr != nullptr && entry->ifa_addr->sa_family == AF_INET;
    if (is_ipv4 && (entry->ifa_flags & IFF_RUNNING) != 0) links.push_back(describe(*entry));
  }
  return links;
}

std::vector<Link> fastest_links(std::span<const Link> links, const std::string& source) {
  const auto home = std::ranges::find(links, source, &Link::address);
  if (home == links.end() || !home->may_reach_peers) return {};
  std::vector<Link> fastest{*home};
  for (const Link& link : links) {
    if (!link.may_reach_peers || link.name == home->name) continue;
    if (link.megabits_per_second > fastest.front().megabits_per_second) fastest = {link};
    if (link.megabits_per_second == fastest.front().megabits_per_second &&
        std::ranges::count(fastest, link.name, &Link::name) == 0) {
      fastest.push_back(link);
    }
  }
  std::ranges::sort(fastest, {}, &Link::name);
  return fastest;
}

}  // namespace cistern::fabric
