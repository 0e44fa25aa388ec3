#include "bbd/coordinator/state/failure_detector.hpp"

#include <algorithm>

#include "bbd/coordinator/lifecycle/failover.hpp"
#include "common/control/client.hpp"

namespace cistern::coordinator {
namespace {

/// A healthy node is heard from at every long poll.
constexpr Duration kSilenceTimeout = 3 * kLongPoll;
/// How long the other nodes get to come back, once the first is back from an outage.
constexpr Duration kRecoveryTimeout = 10min;
constexpr Duration kDownInterval = 3s;
/// How long the bbd of a node that Slurm shows down gets to prove that only slurmd is down.
constexpr Duration kProbeTimeout = 5s;

}  // namespace

void FailureDetector::on_join(Buffer& buffer, NodeId node) {
  buffer.liveness.last_heard[raw(node)] = clock_.now();
}

void FailureDetector::on_heartbeat(Buffer& buffer, NodeId node) {
  const Instant now = clock_.now();
  Liveness& liveness = buffer.liveness;
  if (now - std::exchange(liveness.last_heard[raw(node)], now) > kSilenceTimeout)
    liveness.recovering_until = now + kRecoveryTimeout;
  liveness.probed_at.erase(raw(node));
}

void FailureDetector::note_activity() {
  const Instant now = clock_.now();
  if (now - std::exchange(last_active_, now) > kLongPoll) listening_since_ = now;
}

Task<> FailureDetector::check_for_down_nodes() {
  down_checked_ = clock_.now();
  const auto down = co_await pool_.run([&] { return scheduler_.down_nodes(); });
  down_ = down ? *down : std::set<std::string>();
  const auto is_down = [this](const NodeShare& node) { return down_.contains(node.name); };
  for (const auto& [id, buffer] : buffers_.all()) {
    for (const NodeShare& node : buffer->record.job.nodes) {
      if (is_down(node) && buffer->record.desired.phase <= Phase::kRunning)
        buffer->liveness.been_down.insert(node.name);
    }
    if (!can_drop_nodes(buffer->record) || std::ranges::none_of(buffer->record.job.nodes, is_down))
      continue;
    ++buffer->liveness.probes;
    for (size_t node = 0; node < buffer->liveness.last_heard.size(); ++node)
      buffer->liveness.probed_at.try_emplace(node, clock_.now());
    buffer->changed.notify_all();
  }
}

Task<> FailureDetector::poll() {
  const auto at_risk = [](const auto& entry) {
    const Record& record = entry.second->record;
    return can_drop_nodes(record) && (!record.persistence || record.persistence->idle_since == 0);
  };
  if (std::ranges::none_of(buffers_.all(), at_risk)) {
    down_.clear();
  } else if (clock_.now() - down_checked_ >= kDownInterval) {
    co_await check_for_down_nodes();
  }
}

std::vector<bool> FailureDetector::silent_nodes(const Buffer& buffer) const {
  std::vector<bool> silent;
  silent.reserve(buffer.liveness.last_heard.size());
  for (const Instant heard : buffer.liveness.last_heard)
    silent.push_back(listened_since(heard) > kSilenceTimeout);
  return silent;
}

void FailureDetector::observe(const Buffer& buffer, Observations& observed) const {
  const Record& record = buffer.record;
  const Liveness& liveness = buffer.liveness;
  observed.silent = silent_nodes(buffer);
  for (size_t node = 0; node < liveness.last_heard.size(); ++node) {
    // Slurm may not know a persistent buffer's nodes, so for those silence is enough.
    const bool given_up = record.persistence && observed.silent[node];
    if (given_up || down_.contains(record.job.nodes[node].name)) observed.down.insert(node);
    const auto probed = liveness.probed_at.find(node);
    if (given_up ||
        (probed != liveness.probed_at.end() && listened_since(probed->second) > kProbeTimeout))
      observed.unresponsive.insert(node);
    if (host_of(record, node) == node &&
        listened_since(liveness.last_heard[node]) > kLongPoll + kTick)
      observed.node_missing = true;
  }
  observed.listening_seconds = (clock_.now() - listening_since_) / 1s;
  observed.recovering = clock_.now() < liveness.recovering_until;
}

Duration FailureDetector::listened_since(Instant since) const {
  return clock_.now() - std::max(since, listening_since_);
}

}  // namespace cistern::coordinator
