#include "bbd/coordinator/lifecycle/membership.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "bbd/coordinator/lifecycle/notices.hpp"
#include "common/base/checksum.hpp"

namespace cistern::coordinator {
namespace {

const std::string& domain_of(const Record& record, size_t node) {
  const std::string& named = record.nodes[node].failure_domain;
  return named.empty() ? record.job.nodes[node].name : named;
}

bool has(const std::vector<NodeId>& nodes, NodeId node) {
  return std::ranges::count(nodes, node) > 0;
}

/// The nodes that can be partners.
struct Candidates {
  std::vector<size_t> loads;
  /// Their loads in order, and their domains: the two tell when no better one can be found.
  std::multiset<size_t> ranked{};
  std::set<std::string> domains{};

  void burden(NodeId node) {
    ranked.erase(ranked.find(loads[raw(node)]));
    ranked.insert(++loads[raw(node)]);
  }
};

Candidates candidates_in(const Record& record) {
  const std::vector<MemberInfo>& members = record.desired.membership.members;
  Candidates candidates{std::vector<size_t>(members.size())};
  for (const MemberInfo& member : members) {
    for (const NodeId replica_holder : member.replica_set) ++candidates.loads[raw(replica_holder)];
    if (const std::optional<NodeId> failover_target = member.failover_target)
      ++candidates.loads[raw(*failover_target)];
  }
  for (size_t node = 0; node < members.size(); ++node) {
    if (!members[node].holds_replicas()) continue;
    candidates.ranked.insert(candidates.loads[node]);
    candidates.domains.insert(domain_of(record, node));
  }
  return candidates;
}

/// From a domain that has no copy yet if there is one, then the least loaded, then the next in
/// turn.
std::optional<NodeId> best_replica_holder(const Record& record, size_t index,
                                          const Candidates& candidates) {
  const std::vector<MemberInfo>& members = record.desired.membership.members;
  const size_t host = host_of(record, index);
  std::set<std::string> domains{domain_of(record, host)};
  for (const NodeId replica_holder : members[index].replica_set)
    domains.insert(domain_of(record, raw(replica_holder)));
  const std::pair ideal{std::ranges::includes(domains, candidates.domains),
                        *candidates.ranked.begin()};
  std::optional<NodeId> best;
  std::pair<bool, size_t> least;
  for (size_t step = 1; step < members.size() && !(best && least == ideal); ++step) {
    const NodeId node{static_cast<uint32_t>((host + step) % members.size())};
    if (!members[raw(node)].holds_replicas() || has(members[index].replica_set, node)) continue;
    const std::pair cost{domains.contains(domain_of(record, raw(node))),
                         candidates.loads[raw(node)]};
    if (!best || cost < least) std::tie(best, least) = std::pair(node, cost);
  }
  return best;
}

/// A partner stays one for as long as it can. True if any has changed.
bool choose_replica_set(Record& record) {
  std::vector<MemberInfo>& members = record.desired.membership.members;
  const size_t usual = record.job.plan->replica_count(static_cast<uint32_t>(members.size()));
  // What lies on a failing device does not count as a copy.
  const auto wanted = [&](size_t index) {
    return usual + (members[host_of(record, index)].retired ? 1 : 0);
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
  Candidates candidates = candidates_in(record);
  for (size_t round = 0; round <= usual; ++round) {
    for (size_t index = 0; index < members.size(); ++index) {
      if (members[index].replica_set.size() > round || round >= wanted(index)) continue;
      const std::optional<NodeId> replica_holder = best_replica_holder(record, index, candidates);
      if (!replica_holder) continue;
      members[index].replica_set.push_back(*replica_holder);
      candidates.burden(*replica_holder);
      changed = true;
    }
  }
  return changed;
}

/// Only while the other nodes can keep all copies among themselves. True if any is retired now.
bool retire_failing_nodes(Record& record) {
  std::vector<MemberInfo>& members = record.desired.membership.members;
  const uint32_t replica_set =
      record.job.plan->replica_count(static_cast<uint32_t>(members.size()));
  bool any = false;
  for (size_t node = 0; can_drop_nodes(record) && node < members.size(); ++node) {
    if (!record.nodes[node].device_failing || !members[node].holds_replicas() ||
        std::ranges::count_if(members, &MemberInfo::holds_replicas) <= replica_set + 1)
      continue;
    any = members[node].retired = true;
    warn(record, fmt::format("the device of node {} is failing, so new data and the copies of "
                             "protected data go to the other nodes",
                             record.job.nodes[node].name));
  }
  return any;
}

/// A spent node still has its units of stripes, and may be read. So it goes only when no other
/// member is missing, or has stripes that need those units.
bool can_spare(const Record& record, const Observations& observed, size_t node) {
  if (!worker_of(record, node).is_spent || !observed.unresponsive.empty()) return false;
  const std::vector<MemberInfo>& members = record.desired.membership.members;
  for (size_t index = 0; index < members.size(); ++index) {
    const WorkerReport& other = worker_of(record, index);
    if (index != node && (!other.serving || !other.failure.empty() ||
                          (other.usage.striped_bytes > 0 && other.usage.exposed_bytes > 0)))
      return false;
  }
  return true;
}

void warn_of_failover_target(Record& record, size_t node, size_t failover_target, bool is_spent) {
  const std::string& name = record.job.nodes[node].name;
  const std::string& failover_target_name = record.job.nodes[failover_target].name;
  warn(record,
       is_spent ? fmt::format("{} has taken over the data of node {}, whose device has failed; "
                              "tasks on {} can no longer use the buffer",
                              failover_target_name, name, name)
                : fmt::format(
                      "node {} was lost, and {} has taken over what was protected there; other "
                      "data that lay on it is gone, which 'buffer protection=mirror' would prevent",
                      name, failover_target_name));
}

/// A guard stays one while it is a partner, though a worker that has restarted says nothing of it.
void note_failover_candidates(Record& record) {
  const std::vector<MemberInfo>& members = record.desired.membership.members;
  record.failover_candidates.resize(members.size());
  for (size_t index = 0; index < members.size(); ++index) {
    std::vector<NodeId> failover_candidates = members[index].replica_set;
    std::erase_if(failover_candidates, [&](NodeId node) {
      return !has(record.failover_candidates[index], node) &&
             !has(worker_of(record, index).failover_candidates, node);
    });
    record.failover_candidates[index] = std::move(failover_candidates);
  }
}

std::optional<NodeId> find_failover_target(const Record& record, const Observations& observed,
                                           size_t member) {
  for (const NodeId candidate : record.failover_candidates[member]) {
    if (host_of(record, raw(candidate)) == raw(candidate) &&
        !worker_of(record, raw(candidate)).device_lost &&
        !observed.unresponsive.contains(raw(candidate))) {
      return candidate;
    }
  }
  return std::nullopt;
}

/// A guard has no copy of what is in stripes, and those cannot do without so many domains.
bool exceeds_parity(const Record& record, const Observations& observed) {
  bool striped = record.job.plan->protection == Protection::kParity;
  std::set<std::string> missing;
  for (size_t node = 0; node < record.nodes.size(); ++node) {
    const WorkerReport& worker = worker_of(record, node);
    striped = striped || worker.usage.striped_bytes > 0;
    if (host_of(record, node) == node &&
        (observed.unresponsive.contains(node) || worker.device_lost)) {
      missing.insert(domain_of(record, node));
    }
  }
  return striped && missing.size() > record.job.plan->losses.value_or(1);
}

}  // namespace

size_t host_of(const Record& record, size_t member) {
  const NodeId node{static_cast<uint32_t>(member)};
  return raw(record.desired.membership.failover_target_of(node).value_or(node));
}

const WorkerReport& worker_of(const Record& record, size_t member) {
  static const WorkerReport unheard;
  const size_t host = host_of(record, member);
  const NodeReport& node = record.nodes[host];
  if (host == member) return node.worker ? *node.worker : unheard;
  const auto found = std::ranges::find(node.promoted_replicas,
                                       NodeId{static_cast<uint32_t>(member)}, &WorkerReport::node);
  return found == node.promoted_replicas.end() ? unheard : *found;
}

bool has_lost_node(const Record& record) {
  return record.awaits_node ||
         std::ranges::any_of(record.desired.membership.members, [](const MemberInfo& member) {
           return member.failover_target.has_value();
         });
}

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

void choose_failover_targets(Record& record, const Observations& observed) {
  std::vector<MemberInfo>& members = record.desired.membership.members;
  note_failover_candidates(record);
  const bool may_drop_absent = !exceeds_parity(record, observed);
  std::set<size_t> troubled = observed.down;
  for (size_t index = 0; index < members.size(); ++index) {
    const WorkerReport& worker = worker_of(record, index);
    if (worker.device_lost || worker.is_spent) troubled.insert(host_of(record, index));
  }
  for (const size_t node : troubled) {
    if (members[node].failover_target) continue;
    const bool absent = observed.down.contains(node) && observed.unresponsive.contains(node);
    const bool dropped = (absent && may_drop_absent) || worker_of(record, node).device_lost ||
                         can_spare(record, observed, node);
    std::map<size_t, std::optional<NodeId>> failover_targets;
    for (size_t index = 0; index < members.size(); ++index) {
      if (host_of(record, index) != node || !(dropped || worker_of(record, index).device_lost))
        continue;
      failover_targets[index] = find_failover_target(record, observed, index);
    }
    if (!std::ranges::all_of(failover_targets,
                             [](const auto& entry) { return entry.second.has_value(); }))
      continue;
    const bool is_spent = worker_of(record, node).is_spent && !absent;
    for (const auto& [index, failover_target] : failover_targets) {
      members[index].failover_target = failover_target;
      warn_of_failover_target(record, node, host_of(record, index), is_spent);
    }
  }
}

void update_membership(Record& record) {
  Membership& membership = record.desired.membership;
  for (size_t index = 0; membership.members.empty() && index < record.nodes.size(); ++index) {
    if (worker_of(record, index).address.empty()) return;
  }
  const Epoch next{raw(membership.epoch) + 1};
  membership.members.resize(record.nodes.size());
  if (retire_failing_nodes(record)) membership.epoch = next;
  if (choose_replica_set(record)) membership.epoch = next;
  for (size_t index = 0; index < record.nodes.size(); ++index) {
    MemberInfo& member = membership.members[index];
    const WorkerReport& worker = worker_of(record, index);
    if (worker.address.empty() || worker.address == member.address) continue;
    member.address = worker.address;
    member.domain = fingerprint(domain_of(record, host_of(record, index)));
    member.since = membership.epoch = next;
    const uint64_t boot = worker.boot + host_of(record, index);
    if (std::exchange(member.boot, boot) != boot) member.intact_since = next;
  }
  note_failover_candidates(record);
}

}  // namespace cistern::coordinator
