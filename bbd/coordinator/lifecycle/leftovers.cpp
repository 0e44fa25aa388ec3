#include "bbd/coordinator/lifecycle/leftovers.hpp"

#include <algorithm>

#include "bbd/coordinator/lifecycle/notices.hpp"
#include "bbd/coordinator/lifecycle/predecessors.hpp"

namespace cistern::coordinator {
namespace {

/// A node's name, and one of its pools.
using NodePool = std::pair<std::string, std::string>;

/// Returns the pools in which a buffer waits for space, and no leftovers are already being erased.
std::set<NodePool> pools_short_of_space(std::span<const Record* const> records) {
  std::set<NodePool> waiting;
  std::set<NodePool> erasing;
  for (const Record* record : records) {
    if (is_finished(*record) || !record->job.plan) continue;
    for (size_t node = 0; node < record->nodes.size(); ++node) {
      const NodeReport& report = record->nodes[node];
      const NodePool pool{record->job.nodes[node].name, record->job.plan->pool};
      if (record->desired.phase == Phase::kStarting && !report.wait_reason.empty())
        waiting.insert(pool);
      if (record->evictable && !holds_only_leftovers(*record) && !report.gone) erasing.insert(pool);
    }
  }
  std::erase_if(waiting, [&](const NodePool& pool) { return erasing.contains(pool); });
  return waiting;
}

bool has_rerun_and_drained(const Record& leftovers, std::span<const Record* const> records) {
  return std::ranges::any_of(records, [&](const Record* later) {
    return is_earlier_run(leftovers, *later) && later->desired.phase == Phase::kReleased &&
           later->desired.failure.empty() && !later->evictable;
  });
}

}  // namespace

bool holds_only_leftovers(const Record& record) {
  return record.evictable && record.desired.phase == Phase::kHeld;
}

std::set<BufferId> choose_evictions(std::span<const Record* const> records) {
  std::vector<const Record*> leftovers;
  std::ranges::copy_if(records, std::back_inserter(leftovers),
                       [](const Record* record) { return holds_only_leftovers(*record); });
  if (leftovers.empty()) return {};
  std::ranges::stable_sort(leftovers, {},
                           [](const Record* one) { return one->timestamps.ended_ns; });
  std::set<NodePool> short_of_space = pools_short_of_space(records);
  std::map<std::string, size_t> counts;
  for (const Record* record : leftovers) {
    for (const NodeShare& node : record->job.nodes) ++counts[node.name];
  }
  std::set<BufferId> chosen;
  for (const Record* record : leftovers) {
    const std::string& pool = record->job.plan->pool;
    const auto needs_eviction = [&](const NodeShare& node) {
      return counts[node.name] > kMaxLeftoversPerNode || short_of_space.contains({node.name, pool});
    };
    if (std::ranges::none_of(record->job.nodes, needs_eviction) &&
        !has_rerun_and_drained(*record, records))
      continue;
    chosen.insert(record->job.id);
    for (const NodeShare& node : record->job.nodes) {
      --counts[node.name];
      short_of_space.erase({node.name, pool});
    }
  }
  return chosen;
}

void evict(Record& record) {
  queue_notice(record, "note", "the files that no stage_out took are no longer kept");
  record.desired.phase = Phase::kReleased;
  ++record.desired.revision;
}

}  // namespace cistern::coordinator
