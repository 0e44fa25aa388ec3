#include "common/control/buffer_state.hpp"

#include <fmt/chrono.h>

#include <algorithm>
#include <array>
#include "common/base/text.hpp"

namespace cistern {
namespace {

constexpr size_t kMaxFailureBytes = 64 * kKiB;
constexpr size_t kMaxWarnings = 50;

}  // namespace

std::string_view to_string(Phase phase) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"starting", "staging-in", "running", "draining", "held", "released"});
  return kNames.at(raw(phase));
}

std::string advice_on_held_data(const std::string& job, int64_t expires_at) {
  return fmt::format(
      "the data is kept{0}; fix the cause and run 'bbctl retry {1}', perhaps with --destination "
      "DIR, or give it up with 'bbctl discard {1}'; 'bbctl ls {1}' lists it, and 'bbctl cp "
      "{1}:PATH DIR' copies it",
      expires_at == 0 ? "" : fmt::format(" until {:%F %R %Z}", local_time(expires_at)), job);
}

std::string advice_on_leftovers(const std::string& job) {
  return fmt::format(
      "the job did not succeed, so those files are kept only until another job needs the room; "
      "'bbctl ls {0}' lists them, and 'bbctl cp {0}:PATH DIR' copies them",
      job);
}

void Outcome::add(const Outcome& other) {
  found_nothing = found_nothing || other.found_nothing;
  if (leftovers.empty()) leftovers = other.leftovers;
  if (!other.failure.empty() && failure.size() < kMaxFailureBytes) {
    failure += (failure.empty() ? "" : "\n") + other.failure;
  }
  for (const std::string& warning : other.warnings) {
    if (warnings.size() < kMaxWarnings) warnings.push_back(warning);
  }
}

void Usage::add(const Usage& other) {
  used_bytes += other.used_bytes;
  staged_in = {staged_in.bytes + other.staged_in.bytes, staged_in.files + other.staged_in.files};
  drained = {drained.bytes + other.drained.bytes, drained.files + other.drained.files};
  fetched_bytes += other.fetched_bytes;
  remote_requests += other.remote_requests;
  metadata_requests += other.metadata_requests;
  checkpoints.insert(checkpoints.end(), other.checkpoints.begin(), other.checkpoints.end());
  repaired_blocks += other.repaired_blocks;
  exposed_bytes += other.exposed_bytes;
  striped_bytes += other.striped_bytes;
  dataset_requests += other.dataset_requests;
  saved_bytes += other.saved_bytes;
  peak_bytes += other.peak_bytes;
  lanes += other.lanes;
  loop_ns += other.loop_ns;
}

Usage NodeStatus::usage() const {
  Usage total;
  if (!failover_target.empty()) return total;
  if (report.worker) total = report.worker->usage;
  for (const WorkerReport& promoted : report.promoted_replicas) total.add(promoted.usage);
  return total;
}

Usage BufferStatus::total_usage() const {
  Usage total;
  for (const NodeStatus& node : nodes) total.add(node.usage());
  return total;
}

bool BufferStatus::is_settled() const {
  const auto gone = [](const NodeStatus& node) {
    return node.report.gone || !node.failover_target.empty() || node.silent;
  };
  return phase == Phase::kHeld || (phase == Phase::kReleased && std::ranges::all_of(nodes, gone));
}

}  // namespace cistern
