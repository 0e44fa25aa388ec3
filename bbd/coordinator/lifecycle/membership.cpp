#include "bbd/coordinator/lifecycle/membership.hpp"

#include <algorithm>
#include <set>
#include <tuple>

#include "bbd/coordinator/lifecycle/failover.hpp"
#include "bbd/coordinator/lifecycle/notices.hpp"
#include "common/base/checksum.hpp"

namespace cistern::coordinator {
namespace {

bool has(const std::vector<NodeId>& nodes, NodeId node) {
  return std::ranges::count(nodes, node) > 0;
}

/// How busy the nodes are that can hold replicas.
struct HolderLoads {
  /// For each node, how many members it holds replicas of or has taken over.
  std::vector<size_t> loads;
  /// The eligible nodes' loads in order, and their failure domains. Together they tell a search
  /// when it can find no better node.
  std::multiset<size_t> ranked{};
  std::set<std::string> domains{};

  void add_load(NodeId node) {
    ranked.erase(ranked.find(loads[raw(node)]));
    ranked.insert(++loads[raw(node)]);
  }
};

HolderLoads holder_loads_of(const Record& record) {
  const std::vector<MemberInfo>& members = record.desired.membership.members;
  HolderLoads holders{std::vector<size_t>(members.size())};
  for (const MemberInfo& member : members) {
    for (const NodeId holder : member.replica_set) ++holders.loads[raw(holder)];
    if (const std::optional<NodeId> target = member.failover_target) ++holders.loads[raw(*target)];
  }
  for (size_t node = 0; node < members.size(); ++node) {
    if (!members[node].holds_replicas()) continue;
    holders.ranked.insert(holders.loads[node]);
    holders.domains.insert(domain_of(record, node));
  }
  return holders;
}

/// Picks one more replica holder for a member. It prefers a failure domain that has no replica yet,
/// then the least loaded node, then the nearest in the job's order after the member's own.
std::optional<NodeId> best_replica_holder(const Record& record, size_t index,
                                          const HolderLoads& holders) {
  const std::vector<MemberInfo>& members = record.desired.membership.members;
  const size_t host = host_of(record, index);
  std::set<std::string> domains{domain_of(record, host)};
  for (const NodeId holder : members[index].replica_set)
    domains.insert(domain_of(record, raw(holder)));
  const std::pair ideal{std::ranges::includes(domains, holders.domains), *holders.ranked.begin()};
  std::optional<NodeId> best;
  std::pair<bool, size_t> least;
  for (size_t step = 1; step < members.size() && !(best && least == ideal); ++step) {
    const NodeId node{static_cast<uint32_t>((host + step) % members.size())};
    if (!members[raw(node)].holds_replicas() || has(members[index].replica_set, node)) continue;
    const std::pair cost{domains.contains(domain_of(record, raw(node))), holders.loads[raw(node)]};
    if (!best || cost < least) std::tie(best, least) = std::pair(node, cost);
  }
  return best;
}

/// Fills each member's replica set, keeping a holder for as long as it is eligible. Returns true if
/// any set has changed.
bool choose_replica_sets(Record& record) {
  std::vector<MemberInfo>& members = record.desired.membership.members;
  const size_t replica_count =
      record.job.plan->replica_count(static_cast<uint32_t>(members.size()));
  // What lies on a failing device does not count as a replica.
  const auto wanted = [&](size_t index) {
    return replica_count + (members[host_of(record, index)].retired ? 1 : 0);
  };
  bool changed = false;
  for (MemberInfo& member : members) {
    changed |= std::erase_if(member.replica_set, [&](NodeId node) {
                 return !members[raw(node)].holds_replicas() || member.failover_target == node;
               }) > 0;
  }
  bool any_lacks = false;
  for (size_t index = 0; index < members.size(); ++index)
    any_lacks = any_lacks || members[index].replica_set.size() < wanted(index);
  if (!any_lacks) return changed;
  HolderLoads holders = holder_loads_of(record);
  for (size_t round = 0; round <= replica_count; ++round) {
    for (size_t index = 0; index < members.size(); ++index) {
      if (members[index].replica_set.size() > round || round >= wanted(index)) continue;
      const std::optional<NodeId> holder = best_replica_holder(record, index, holders);
      if (!holder) continue;
      members[index].replica_set.push_back(*holder);
      holders.add_load(*holder);
      changed = true;
    }
  }
  return changed;
}

/// Retires nodes whose device is failing, but only while the other nodes can hold all replicas
/// among themselves. Returns true if it has retired any.
bool retire_failing_nodes(Record& record) {
  std::vector<MemberInfo>& members = record.desired.membership.members;
  const uint32_t replica_count =
      record.job.plan->replica_count(static_cast<uint32_t>(members.size()));
  bool any = false;
  for (size_t node = 0; can_drop_nodes(record) && node < members.size(); ++node) {
    if (!record.nodes[node].device_failing || !members[node].holds_replicas() ||
        std::ranges::count_if(members, &MemberInfo::holds_replicas) <= replica_count + 1)
      continue;
    any = members[node].retired = true;
    add_warning(record,
                fmt::format("the device of node {} is failing, so new data and the replicas of "
                            "protected data go to the other nodes",
                            record.job.nodes[node].name));
  }
  return any;
}

}  // namespace

std::string protection_shortfall(const Record& record) {
  const Plan& plan = *record.job.plan;
  std::set<std::string> domains;
  for (size_t node = 0; node < record.nodes.size(); ++node) domains.insert(domain_of(record, node));
  const uint32_t needed = plan.losses.value_or(1) + 1;
  if (!plan.demands_protection() || domains.size() >= needed) return {};
  return fmt::format(
      "its protection needs nodes in {} failure domains, and the job has {}; ask for more "
      "nodes, or for less with protection= and losses=",
      needed, domains.size());
}

void update_membership(Record& record) {
  Membership& membership = record.desired.membership;
  for (size_t index = 0; membership.members.empty() && index < record.nodes.size(); ++index) {
    if (member_report(record, index).address.empty()) return;
  }
  const Epoch next{raw(membership.epoch) + 1};
  membership.members.resize(record.nodes.size());
  if (retire_failing_nodes(record)) membership.epoch = next;
  if (choose_replica_sets(record)) membership.epoch = next;
  for (size_t index = 0; index < record.nodes.size(); ++index) {
    MemberInfo& member = membership.members[index];
    const WorkerReport& worker = member_report(record, index);
    if (worker.address.empty() || worker.address == member.address) continue;
    member.address = worker.address;
    member.domain = fingerprint(domain_of(record, host_of(record, index)));
    member.since = membership.epoch = next;
    const uint64_t boot = worker.boot + host_of(record, index);
    if (std::exchange(member.boot, boot) != boot) member.intact_since = next;
  }
  update_failover_candidates(record);
}

}  // namespace cistern::coordinator
