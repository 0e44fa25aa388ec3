#include "bbd/coordinator/lifecycle/leftovers.hpp"

#include <algorithm>

#include "bbd/coordinator/lifecycle/notices.hpp"
#include "bbd/coordinator/lifecycle/predecessors.hpp"

namespace cistern::coordinator {
namespace {

/// A node's name, and one of its pools.
using Place = std::pair<std::string, std::string>;

/// Where a buffer waits for room, and no other is already being erased.
std::set<Place> crowded_places(std::span<const Record* const> records) {
  std::set<Place> waiting;
  std::set<Place> clearing;
  for (const Record* record : records) {
    if (is_finished(*record) || !record->job.plan) continue;
    for (size_t node = 0; node < record->nodes.size(); ++node) {
      const NodeReport& report = record->nodes[node];
      const Place place{record->job.nodes[node].name, record->job.plan->pool};
      if (record->desired.phase == Phase::kForming && !report.delay.empty()) waiting.insert(place);
      if (record->evictable && !is_kept(*record) && !report.gone) clearing.insert(place);
    }
  }
  std::erase_if(waiting, [&](const Place& place) { return clearing.contains(place); });
  return waiting;
}

bool has_been_redone(const Record& kept, std::span<const Record* const> records) {
  return std::ranges::any_of(records, [&](const Record* later) {
    return is_earlier_run(kept, *later) && later->desired.phase == Phase::kReleased &&
           later->desired.failure.empty() && !later->evictable;
  });
}

}  // namespace

bool is_kept(const Record& record) {
  return record.evictable && record.desired.phase == Phase::kHeld;
}

std::set<BufferId> choose_evictions(std::span<const Record* const> records) {
  std::vector<const Record*> kept;
  std::ranges::copy_if(records, std::back_inserter(kept),
                       [](const Record* record) { return is_kept(*record); });
  if (kept.empty()) return {};
  std::ranges::stable_sort(kept, {}, [](const Record* one) { return one->moments.ended_ns; });
  std::set<Place> crowded = crowded_places(records);
  std::map<std::string, size_t> counts;
  for (const Record* record : kept) {
    for (const NodeShare& node : record->job.nodes) ++counts[node.name];
  }
  std::set<BufferId> chosen;
  for (const Record* record : kept) {
    const std::string& pool = record->job.plan->pool;
    const auto is_in_the_way = [&](const NodeShare& node) {
      return counts[node.name] > kMaxKeptPerNode || crowded.contains({node.name, pool});
    };
    if (std::ranges::none_of(record->job.nodes, is_in_the_way) &&
        !has_been_redone(*record, records))
      continue;
    chosen.insert(record->job.id);
    for (const NodeShare& node : record->job.nodes) {
      --counts[node.name];
      crowded.erase({node.name, pool});
    }
  }
  return chosen;
}

void evict(Record& record) {
  tell(record, "note", "the files that no stage_out took are no longer kept");
  record.desired.phase = Phase::kReleased;
  ++record.desired.revision;
}

}  // namespace cistern::coordinator
