#include "bbd/coordinator/lifecycle/notices.hpp"

#include <fmt/chrono.h>

#include <ranges>

#include "common/base/text.hpp"

namespace cistern::coordinator {
namespace {

constexpr size_t kMaxWarnings = 200;
constexpr size_t kMaxPendingBytes = 256 * kKiB;
/// Every node is sent the opening notices with each desired state.
constexpr size_t kMaxOpeningBytes = 16 * kKiB;

std::string advice_for(const Record& record, bool awaits_node) {
  const std::string job = std::to_string(record.job.id.job);
  if (!awaits_node) return advice_on_held_data(job, record.desired.expires_at);
  return fmt::format(
      "a node is away; the data is kept, and drains when that node is back; if it will not be, "
      "give the data up with 'bbctl discard {}'",
      job);
}

/// Returns the lines that tell a later run what this one has lost, or "" if all went well.
std::string losses_of(const Record& run) {
  const std::string about =
      fmt::format("cistern: warning: earlier run (restart {}): ", run.job.id.restart);
  std::string lines;
  for (const std::string& warning : run.warnings) lines += prefixed(about, warning);
  if (run.evictable && run.desired.phase == Phase::kHeld) {
    lines += prefixed(about, fmt::format("'bbctl ls {} --restart {}' lists those files, for now",
                                         run.job.id.job, run.job.id.restart));
  }
  if (run.desired.failure.empty()) return lines;
  lines += prefixed(about, run.desired.failure);
  lines += prefixed(about,
                    "what it had not drained is lost to this run, which goes on from what is on "
                    "backing storage");
  if (run.desired.phase == Phase::kHeld) lines += prefixed(about, advice_for(run, run.awaits_node));
  return lines;
}

/// Cuts whole lines out of the middle, since the advice comes last.
std::string abridged(const std::string& lines, size_t limit, uint32_t job) {
  if (lines.size() <= limit) return lines;
  return fmt::format("{}cistern: note: 'bbctl status {}' has the lines that are left out here\n{}",
                     lines.substr(0, lines.rfind('\n', limit / 2) + 1), job,
                     lines.substr(lines.find('\n', lines.size() - (limit / 2)) + 1));
}

}  // namespace

void queue_notice(Record& record, std::string_view kind, std::string_view text) {
  std::string prefix = fmt::format("cistern: {}: ", kind);
  if (record.persistence) {
    prefix += fmt::format("the persistent buffer {}: ", quote(record.persistence->spec.name));
  } else if (record.set_aside) {  // The output may be a later run's by now.
    prefix += fmt::format("restart {}: ", record.job.id.restart);
  }
  if (record.pending_notices.size() < kMaxPendingBytes)
    record.pending_notices +=
        abridged(prefixed(prefix, text), kMaxPendingBytes / 2, record.job.id.job);
}

void add_warning(Record& record, const std::string& warning) {
  if (record.warnings.size() >= kMaxWarnings || std::ranges::count(record.warnings, warning) > 0)
    return;
  record.warnings.push_back(warning);
  if (record.desired.phase >= Phase::kRunning) queue_notice(record, "warning", warning);
}

bool awaits_notice_delivery(const Record& record, const Observations& observed) {
  return !record.pending_notices.empty() && !record.job.output.empty() &&
         !observed.output_unreachable;
}

std::string opening_notices(const Record& record, std::span<const Record* const> earlier_runs) {
  std::string lines;
  bool is_last = true;
  for (const Record* run : earlier_runs | std::views::reverse) {
    if (run->timestamps.running_ns == 0) continue;  // It had nothing to lose.
    if (std::exchange(is_last, false) || run->desired.phase == Phase::kHeld)
      lines.insert(0, losses_of(*run));
  }
  for (const std::string& warning : record.warnings)
    lines += prefixed("cistern: warning: ", warning);
  return abridged(lines, kMaxOpeningBytes, record.job.id.job);
}

void warn_of_restarts(Record& record, const Observations& observed) {
  if (record.desired.phase != Phase::kRunning || record.persistence) return;
  const std::vector<MemberInfo>& members = record.desired.membership.members;
  for (size_t node = 0; node < members.size(); ++node) {
    const WorkerReport& worker = member_report(record, node);
    if (members[node].failover_target || worker.address.empty() ||
        worker.address == members[node].address)
      continue;
    const bool rebooted = members[node].boot != worker.boot + node;
    add_warning(
        record,
        fmt::format("the buffer's worker on node {} {}, and was restarted at {:%F %T %Z}; files "
                    "and working directories that were open there stopped working, and {} may be "
                    "lost; check the job's results, or run it again",
                    record.job.nodes[node].name, rebooted ? "went down with the node" : "died",
                    local_time(observed.now),
                    rebooted ? "what was not synced" : "the last second's writes"));
  }
}

void warn_of_failed_nodes(Record& record) {
  for (size_t node = 0; !record.persistence && node < record.nodes.size(); ++node) {
    const std::string& failure = record.nodes[node].failure;
    if (failure.empty()) continue;
    add_warning(record,
                fmt::format("the buffer has stopped working on node {}: {}; tell an administrator",
                            record.job.nodes[node].name, failure));
  }
}

void warn_of_submitter(Record& record) {
  add_warning(
      record,
      fmt::format("job {0} submitted this one and still runs, so what it has yet to drain is not "
                  "staged in; to wait for all of it, submit with --dependency=afterany:{0}",
                  record.job.submission_info.submitter));
}

void announce_drain(Record& record, const std::string& failure, bool awaits_node) {
  const std::string outcome = failure.empty() ? "the data that was kept has now drained" : failure;
  if ((failure.empty() && record.desired.drain_attempt == 1) ||
      std::exchange(record.announced_outcome, outcome) == outcome)
    return;
  queue_notice(record, failure.empty() ? "note" : "error", outcome);
  if (!failure.empty()) queue_notice(record, "note", advice_for(record, awaits_node));
}

void announce_leftovers(Record& record) {
  const std::string outcome = advice_on_leftovers(std::to_string(record.job.id.job));
  if (std::exchange(record.announced_outcome, outcome) != outcome)
    queue_notice(record, "note", outcome);
}

void announce_extension(Record& record) {
  queue_notice(
      record, "note",
      "Cistern's coordinator has been away, so there is more time: " + advice_for(record, false));
}

void announce_expiry(Record& record) {
  queue_notice(
      record, "error",
      fmt::format("the data that was kept has expired, and is gone; run the job again to make it "
                  "anew; if squeue still shows the job, 'scancel --hurry {}' ends it",
                  record.job.id.job));
}

}  // namespace cistern::coordinator
