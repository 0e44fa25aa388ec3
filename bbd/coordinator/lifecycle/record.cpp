#include "bbd/coordinator/lifecycle/record.hpp"

#include <algorithm>

namespace cistern::coordinator {

size_t host_of(const Record& record, size_t member) {
  const NodeId node{static_cast<uint32_t>(member)};
  return raw(record.desired.membership.failover_target_of(node).value_or(node));
}

const WorkerReport& member_report(const Record& record, size_t member) {
  static const WorkerReport no_report;
  const size_t host = host_of(record, member);
  const NodeReport& node = record.nodes[host];
  if (host == member) return node.worker ? *node.worker : no_report;
  const auto found = std::ranges::find(node.promoted_replicas,
                                       NodeId{static_cast<uint32_t>(member)}, &WorkerReport::node);
  return found == node.promoted_replicas.end() ? no_report : *found;
}

const std::string& domain_of(const Record& record, size_t node) {
  const std::string& named = record.nodes[node].failure_domain;
  return named.empty() ? record.job.nodes[node].name : named;
}

bool is_finished(const Record& record) {
  return record.desired.phase == Phase::kReleased &&
         std::ranges::all_of(record.nodes, &NodeReport::gone);
}

}  // namespace cistern::coordinator
