#include "bbd/coordinator/lifecycle/failover.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "bbd/coordinator/lifecycle/notices.hpp"

namespace cistern::coordinator {
namespace {

/// A node whose device can no longer be written (`device_unwritable`) still has its units of
/// stripes, and they may be readable. So it is dropped only if every other member is serving, and
/// none of them has stripes left to rebuild.
bool can_drop_unwritable_node(const Record& record, const Observations& observed, size_t node) {
  if (!member_report(record, node).device_unwritable || !observed.unresponsive.empty())
    return false;
  const std::vector<MemberInfo>& members = record.desired.membership.members;
  for (size_t index = 0; index < members.size(); ++index) {
    const WorkerReport& other = member_report(record, index);
    if (index != node && (!other.serving || !other.failure.empty() ||
                          (other.usage.striped_bytes > 0 && other.usage.exposed_bytes > 0)))
      return false;
  }
  return true;
}

void warn_of_failover(Record& record, size_t node, size_t target, bool device_unwritable) {
  const std::string& name = record.job.nodes[node].name;
  const std::string& target_name = record.job.nodes[target].name;
  if (device_unwritable) {
    add_warning(record,
                fmt::format("{} has taken over the data of node {}, whose device has failed; "
                            "tasks on {} can no longer use the buffer",
                            target_name, name, name));
    return;
  }
  const bool files_are_protected = record.job.plan->protection != Protection::kNone;
  add_warning(record,
              fmt::format("node {} was lost, and {} has taken over what was protected there; {}",
                          name, target_name,
                          files_are_protected ? "what had not been synced there may be gone"
                                              : "other data that lay on it is gone, which 'buffer "
                                                "protection=mirror' would prevent"));
}

/// Returns the first candidate that has not been dropped, has its device, and answers probes.
std::optional<NodeId> find_failover_target(const Record& record, const Observations& observed,
                                           size_t member) {
  for (const NodeId candidate : record.failover_candidates[member]) {
    if (host_of(record, raw(candidate)) == raw(candidate) &&
        !member_report(record, raw(candidate)).device_lost &&
        !observed.unresponsive.contains(raw(candidate))) {
      return candidate;
    }
  }
  return std::nullopt;
}

/// True if more failure domains are missing than the buffer's stripes can lose. A failover
/// candidate has no replica of striped data, so a failover would then lose that data.
bool exceeds_parity(const Record& record, const Observations& observed) {
  bool striped = record.job.plan->protection == Protection::kParity;
  std::set<std::string> missing;
  for (size_t node = 0; node < record.nodes.size(); ++node) {
    const WorkerReport& worker = member_report(record, node);
    striped = striped || worker.usage.striped_bytes > 0;
    if (host_of(record, node) == node &&
        (observed.unresponsive.contains(node) || worker.device_lost)) {
      missing.insert(domain_of(record, node));
    }
  }
  return striped && missing.size() > record.job.plan->losses.value_or(1);
}

}  // namespace

bool can_drop_nodes(const Record& record) {
  const Phase phase = record.desired.phase;
  return record.nodes.size() > 1 && (phase == Phase::kRunning || phase == Phase::kDraining ||
                                     (phase == Phase::kHeld && record.awaits_node));
}

bool has_lost_node(const Record& record) {
  return record.awaits_node ||
         std::ranges::any_of(record.desired.membership.members, [](const MemberInfo& member) {
           return member.failover_target.has_value();
         });
}

/// A worker that has just restarted reports no candidates, though its replicas are still there. So
/// an earlier candidate is kept for as long as it stays in the member's replica set.
void update_failover_candidates(Record& record) {
  const std::vector<MemberInfo>& members = record.desired.membership.members;
  record.failover_candidates.resize(members.size());
  for (size_t index = 0; index < members.size(); ++index) {
    std::vector<NodeId> candidates = members[index].replica_set;
    std::erase_if(candidates, [&](NodeId node) {
      return std::ranges::count(record.failover_candidates[index], node) == 0 &&
             std::ranges::count(member_report(record, index).failover_candidates, node) == 0;
    });
    record.failover_candidates[index] = std::move(candidates);
  }
}

void choose_failover_targets(Record& record, const Observations& observed) {
  std::vector<MemberInfo>& members = record.desired.membership.members;
  update_failover_candidates(record);
  const bool may_drop_absent = !exceeds_parity(record, observed);
  std::set<size_t> suspects = observed.down;
  for (size_t index = 0; index < members.size(); ++index) {
    const WorkerReport& worker = member_report(record, index);
    if (worker.device_lost || worker.device_unwritable) suspects.insert(host_of(record, index));
  }
  for (const size_t node : suspects) {
    if (members[node].failover_target) continue;
    const bool absent = observed.down.contains(node) && observed.unresponsive.contains(node);
    const bool dropped = (absent && may_drop_absent) || member_report(record, node).device_lost ||
                         can_drop_unwritable_node(record, observed, node);
    std::map<size_t, std::optional<NodeId>> targets;
    for (size_t index = 0; index < members.size(); ++index) {
      if (host_of(record, index) != node || !(dropped || member_report(record, index).device_lost))
        continue;
      targets[index] = find_failover_target(record, observed, index);
    }
    if (!std::ranges::all_of(targets, [](const auto& entry) { return entry.second.has_value(); }))
      continue;
    const bool device_unwritable = member_report(record, node).device_unwritable && !absent;
    for (const auto& [index, target] : targets) {
      members[index].failover_target = target;
      warn_of_failover(record, node, host_of(record, index), device_unwritable);
    }
  }
}

}  // namespace cistern::coordinator
