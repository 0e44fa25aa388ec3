#include "bbd/coordinator/state/node_registry.hpp"

#include "common/control/client.hpp"

namespace cistern::coordinator {
namespace {

/// How long the nodes get to reconnect to a coordinator that has just started.
constexpr Duration kReconnectTimeout = 10s;
constexpr Duration kDeliveryTimeout = 15s;
/// Keeps a node's commands small enough for one frame.
constexpr size_t kAppendsAtOnce = 4;

}  // namespace

void NodeRegistry::request_start(const Job& job) {
  for (const NodeShare& node : job.nodes) {
    Entry& entry = entry_of(node.name);
    if (entry.starts.insert(job.id).second) entry.has_commands.notify_all();
  }
}

void NodeRegistry::cancel_start(const Job& job) {
  for (const NodeShare& node : job.nodes) entry_of(node.name).starts.erase(job.id);
}

void NodeRegistry::note_stats(const NodeStats& node) {
  Entry& entry = entry_of(node.name);
  entry.pools = node.pools;
  entry.fabric = node.fabric;
  entry.last_heard = clock_.now();
}

void NodeRegistry::note_pool_failure(const std::string& node, const std::string& pool,
                                     const std::string& device_failure) {
  for (PoolStats& stats : entry_of(node).pools) {
    if (stats.name == pool) stats.device_failure = device_failure;
  }
}

Task<NodeCommands> NodeRegistry::await_commands(const AwaitCommands& request) {
  note_stats(request.node);
  Entry& entry = entry_of(request.node.name);
  for (const SurveyCommand& done : request.done) {
    std::erase_if(entry.surveys,
                  [&](const SurveyCommand& open) { return open.number == done.number; });
    if (surveys_.contains(done.number)) surveys_[done.number][request.node.name] = done.found;
    answered_.notify_all();
  }
  std::vector<BufferId> starts;
  co_await entry.has_commands.wait_for(kLongPoll, [&] {
    starts.clear();
    std::ranges::copy_if(entry.starts, std::back_inserter(starts),
                         [&](BufferId id) { return std::ranges::count(request.known, id) == 0; });
    return !starts.empty() || !entry.surveys.empty() ||
           entry.appends.upper_bound(request.last_append) != entry.appends.end();
  });
  NodeCommands commands{std::move(starts), entry.surveys};
  for (auto next = entry.appends.upper_bound(request.last_append);
       next != entry.appends.end() && commands.appends.size() < kAppendsAtOnce; ++next)
    commands.appends.push_back(next->second);
  co_return commands;
}

Async<> NodeRegistry::append_on(std::string node, AppendCommand append) {
  const uint64_t number = append.number = ++last_append_;
  Entry& entry = entry_of(node);
  entry.appends[number] = std::move(append);
  entry.has_commands.notify_all();
  const std::optional<Status>& answer = append_results_[number];
  co_await answered_.wait_for(kDeliveryTimeout, [&] { return answer.has_value(); });
  const Status appended = answer.value_or(fail(ENOTCONN, "its bbd does not answer"));
  entry.appends.erase(number);
  append_results_.erase(number);
  co_return appended ? appended : appended.error().within("node " + node);
}

void NodeRegistry::acknowledge(const ReportAppend& report) {
  if (append_results_.contains(report.number)) append_results_[report.number] = report.appended;
  answered_.notify_all();
}

Task<std::set<std::string>> NodeRegistry::nodes_up() {
  for (std::set<std::string> up;; co_await sleep_for(clock_, 200ms)) {
    for (const auto& [name, entry] : nodes_) {
      if (is_up(entry)) up.insert(name);
    }
    if (!up.empty() || clock_.now() - started_ >= kReconnectTimeout) co_return up;
  }
}

Task<DatasetSurvey> NodeRegistry::survey(const DatasetFilter& filter) {
  const uint64_t number = ++last_survey_;
  const auto& answers = surveys_[number];
  size_t asked = 0;
  for (auto& [name, entry] : nodes_) {
    if (!is_up(entry)) continue;
    ++asked;
    entry.surveys.push_back({number, filter});
    entry.has_commands.notify_all();
  }
  co_await answered_.wait_for(kLongPoll, [&] { return answers.size() == asked; });

  DatasetSurvey survey;
  for (auto& [name, entry] : nodes_) {
    std::erase_if(entry.surveys, [&](const SurveyCommand& open) { return open.number == number; });
    if (!answers.contains(name)) survey.silent_nodes.push_back(name);
  }
  std::map<std::tuple<uint32_t, std::string, std::string>, DatasetStatus> datasets;
  for (const auto& [node, cached] : answers) {
    for (const CachedDataset& found : cached) {
      DatasetStatus& dataset = datasets[{found.uid, found.name, found.source}];
      const CachedDataset& so_far = dataset.total;
      dataset.total = {found.uid,
                       found.name,
                       found.source,
                       so_far.bytes + found.bytes,
                       std::max(so_far.used_ns, found.used_ns),
                       so_far.in_use || found.in_use};
      dataset.nodes.push_back(node);
    }
  }
  for (auto& entry : datasets) survey.datasets.push_back(std::move(entry.second));
  surveys_.erase(number);
  co_return survey;
}

bool NodeRegistry::can_hold(const std::string& node, const std::string& pool) const {
  const auto found = nodes_.find(node);
  if (found == nodes_.end() || !found->second.last_heard)
    return clock_.now() - started_ < kReconnectTimeout;
  const std::vector<PoolStats>& pools = found->second.pools;
  const auto stats = std::ranges::find(pools, pool, &PoolStats::name);
  return is_up(found->second) && stats != pools.end() && stats->device_failure.empty();
}

bool NodeRegistry::is_up(const Entry& entry) const {
  return entry.last_heard && clock_.now() - *entry.last_heard <= kCallTimeout;
}

std::vector<NodeStats> NodeRegistry::stats() const {
  std::vector<NodeStats> all;
  all.reserve(nodes_.size());
  for (const auto& [name, entry] : nodes_) {
    all.push_back({name, entry.pools, is_up(entry), entry.fabric});
  }
  return all;
}

NodeRegistry::Entry& NodeRegistry::entry_of(const std::string& node) {
  return nodes_.try_emplace(node, Entry{Signal(clock_)}).first->second;
}

}  // namespace cistern::coordinator
