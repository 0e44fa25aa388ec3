#include "common/control/site_protocol.hpp"

namespace cistern {

std::vector<PoolStats> Summary::pools() const {
  std::vector<PoolStats> totals;
  for (const NodeStats& node : nodes) {
    for (const PoolStats& pool : node.pools) {
      const auto found = std::ranges::find(totals, pool.name, &PoolStats::name);
      PoolStats& total = found != totals.end() ? *found : totals.emplace_back(pool.name);
      total.capacity_bytes += pool.capacity_bytes;
      total.reserved_bytes += pool.reserved_bytes;
      total.used_bytes += pool.used_bytes;
      total.undrained_bytes += pool.undrained_bytes;
    }
  }
  return totals;
}

}  // namespace cistern
