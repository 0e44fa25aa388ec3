#include "bbd/coordinator/lifecycle/lifecycle.hpp"

#include <algorithm>

#include "bbd/coordinator/lifecycle/attachments.hpp"
#include "bbd/coordinator/lifecycle/failover.hpp"
#include "bbd/coordinator/lifecycle/leftovers.hpp"
#include "bbd/coordinator/lifecycle/membership.hpp"
#include "bbd/coordinator/lifecycle/notices.hpp"
#include "bbd/coordinator/lifecycle/predecessors.hpp"
#include "common/base/text.hpp"
#include "common/encoding/wire.hpp"

namespace cistern::coordinator {
namespace {

/// Returns why a member cannot run, or "" if it can.
std::string failure_of_member(const Record& record, const Observations& observed, size_t member) {
  const size_t node = host_of(record, member);
  const std::string& failure = record.nodes[node].failure.empty() && node != member
                                   ? member_report(record, member).failure
                                   : record.nodes[node].failure;
  if (failure.empty() && !observed.silent[node]) return {};
  return fmt::format("node {}: {}", record.job.nodes[node].name,
                     failure.empty() ? "its bbd does not answer; tell an administrator" : failure);
}

void enter(Record& record, Phase phase, std::string failure = {}) {
  record.desired.phase = phase;
  record.desired.failure = std::move(failure);
}

void collect_warnings(Record& record) {
  for (size_t member = 0; member < record.nodes.size(); ++member) {
    for (const std::string& warning : member_report(record, member).warnings)
      add_warning(record, warning);
  }
}

/// No task has run yet, so there is nothing to save and any failure releases the buffer.
void advance_start(Record& record, const Observations& observed) {
  std::string failure;
  for (size_t node = 0; failure.empty() && node < record.nodes.size(); ++node) {
    failure = failure_of_member(record, observed, node);
  }
  if (failure.empty() && record.desired.membership.epoch != Epoch{})
    failure = protection_shortfall(record);
  const Result<bool> persistent_ready = are_persistent_buffers_ready(record, observed);
  if (failure.empty() && !persistent_ready) failure = persistent_ready.error().message;
  const bool starting = record.desired.phase == Phase::kStarting;
  for (const Record* earlier : observed.predecessors) {
    const Status usable =
        check_predecessor(*earlier, record.job.id.job, has_input_for(*earlier, record));
    if (starting && !usable) failure = usable.error().message;
  }
  if (observed.job_ended || std::ranges::any_of(record.nodes, &NodeReport::ended)) {
    failure = "the job ended before its buffer was ready";
    record.desired.job_over = true;
  }
  const std::optional<Outcome>& staged = member_report(record, 0).stage_in;
  const auto serving = [](const NodeReport& node) { return node.worker && node.worker->serving; };
  if (!failure.empty()) {
    enter(record, Phase::kReleased, failure);
  } else if (staged) {
    for (const std::string& warning : staged->warnings) add_warning(record, warning);
    record.desired.opening = opening_notices(record, observed.earlier_runs);
    enter(record, staged->failure.empty() ? Phase::kRunning : Phase::kReleased, staged->failure);
  } else if (std::ranges::all_of(record.nodes, serving) && observed.predecessors.empty() &&
             *persistent_ready && !awaits_submitter(record, observed)) {
    if (observed.submitter != nullptr) warn_of_submitter(record);
    enter(record, Phase::kStagingIn);
  }
}

/// Each node stops at its own epilog, since tasks elsewhere may still be writing.
void advance_run(Record& record, const Observations& observed) {
  if (observed.epilogs_overdue) record.desired.job_over = true;
  warn_of_failed_nodes(record);
  for (size_t member = 0; member < record.nodes.size(); ++member) {
    const size_t node = host_of(record, member);
    const bool failed =
        !record.nodes[node].failure.empty() || !member_report(record, member).failure.empty();
    const bool stopped = member_report(record, member).quiesced ||
                         (record.nodes[node].ended && failed) ||
                         (observed.silent[node] && observed.job_ended);
    if (!stopped) return;
  }
  record.desired.job_over = true;
  record.desired.drain_attempt = 1;
  enter(record, Phase::kDraining);
}

/// A retry does not extend the expiry. But held data has no expiry while a node is away, since
/// nobody can drain it then. If the drain fails once the node is back, the full time starts anew.
void set_expiry(Record& record, const Observations& observed, bool awaits_node) {
  if (observed.keep_held == 0 || awaits_node) {
    record.desired.expires_at = 0;
  } else if (record.desired.expires_at == 0) {
    record.desired.expires_at = observed.now + observed.keep_held;
  }
}

void keep_leftovers(Record& record, const Observations& observed,
                    const std::string& leftovers_warning) {
  add_warning(record, leftovers_warning);
  announce_leftovers(record);
  if (awaits_notice_delivery(record, observed)) return;
  enter(record, Phase::kHeld);
  record.evictable = true;
}

/// The drain ends only once the job's output says how, so whoever has waited for it can read that.
void advance_drain(Record& record, const Observations& observed) {
  const WorkerReport& leader = member_report(record, 0);
  const bool done = leader.drained_attempt == record.desired.drain_attempt;
  Outcome drain = done ? leader.drain : Outcome{failure_of_member(record, observed, 0), {}};
  if (!done && drain.failure.empty()) return;
  for (const std::string& warning : drain.warnings) add_warning(record, warning);
  if (!drain.leftovers.empty()) {
    if (!observed.job_ended) return;  // Only the scheduler knows how it ended.
    const std::string leftovers_warning = "no stage_out takes " + drain.leftovers;
    if (drain.failure.empty() && observed.job_failed) {
      keep_leftovers(record, observed, leftovers_warning);
      return;
    }
    drain.add({.failure = leftovers_warning});
  }
  const bool failed = !drain.failure.empty();
  const bool awaits_node = failed && observed.node_missing;
  if (failed) set_expiry(record, observed, awaits_node);
  announce_drain(record, drain.failure, awaits_node);
  if (awaits_notice_delivery(record, observed)) return;
  enter(record, failed ? Phase::kHeld : Phase::kReleased, drain.failure);
  record.awaits_node = awaits_node;
}

void advance_hold(Record& record, const Observations& observed) {
  record.set_aside = record.set_aside || may_set_aside(record, observed);
  set_expiry(record, observed, record.awaits_node);
  if (record.desired.expires_at == 0 || observed.now <= record.desired.expires_at) return;
  if (record.evictable) {
    evict(record);
  } else if (const int64_t grace = observed.grace_left(observed.keep_held); grace > 0) {
    record.desired.expires_at = observed.now + grace;
    announce_extension(record);
  } else {
    record.expired = true;
    announce_expiry(record);
    enter(record, Phase::kReleased, record.desired.failure + "\nits data has expired, and is gone");
  }
}

}  // namespace

Record new_record(Job job, Bytes key) {
  Record record{.job = std::move(job), .key = std::move(key), .desired = {.revision = 1}};
  record.nodes.resize(record.job.nodes.size(), {.gone = true});
  if (!record.job.plan) enter(record, Phase::kReleased, record.job.plan.error().message);
  return record;
}

void advance(Record& record, const Observations& observed) {
  DesiredState& desired = record.desired;
  if (desired.phase == Phase::kReleased) return;
  const Bytes before = wire::encode(desired);
  const Epoch epoch = desired.membership.epoch;
  if (can_drop_nodes(record) && observed.may_drop_nodes) choose_failover_targets(record, observed);
  warn_of_restarts(record, observed);
  update_membership(record);
  collect_warnings(record);
  if (record.awaits_node && desired.membership.epoch != epoch) retry(record, desired.redirect);
  if (observed.hurried && desired.phase >= Phase::kRunning) {
    desired.job_over = true;
    enter(record, Phase::kReleased, "its data was discarded by scancel --hurry");
  }
  advance_attachments(record, observed);
  if (desired.phase < Phase::kRunning) advance_start(record, observed);
  if (desired.phase == Phase::kRunning) advance_run(record, observed);
  if (desired.phase == Phase::kDraining) advance_drain(record, observed);
  if (desired.phase == Phase::kHeld) advance_hold(record, observed);
  if (wire::encode(desired) != before) ++desired.revision;
}

void update_timestamps(Record& record, bool job_ended, int64_t now_ns) {
  const auto note = [now_ns](int64_t& moment_ns, bool reached) {
    if (reached && moment_ns == 0) moment_ns = now_ns;
  };
  const Phase phase = record.desired.phase;
  Timestamps& timestamps = record.timestamps;
  note(timestamps.admitted_ns, true);
  note(timestamps.staging_ns, phase == Phase::kStagingIn || phase == Phase::kRunning);
  note(timestamps.running_ns, phase == Phase::kRunning);
  note(timestamps.ended_ns, phase > Phase::kRunning || job_ended ||
                                std::ranges::any_of(record.nodes, &NodeReport::ended));
  if (phase == Phase::kDraining) timestamps.settled_ns = 0;  // It may be a retry.
  note(timestamps.settled_ns, phase > Phase::kDraining);
}

void retry(Record& record, const Location& redirect) {
  for (NodeReport& node : record.nodes) node.failure.clear();  // Each tries its worker again.
  enter(record, Phase::kDraining);
  record.awaits_node = record.evictable = false;
  record.announced_outcome.clear();
  record.desired.redirect = redirect;
  ++record.desired.drain_attempt;
  ++record.desired.revision;
}

void discard(Record& record) {
  queue_notice(record, "note", "the data that was kept has been given up with 'bbctl discard'");
  enter(record, Phase::kReleased,
        record.evictable ? "" : "its data was discarded after a failed drain");
  ++record.desired.revision;
}

BufferStatus status_of(const Record& record) {
  const Job& job = record.job;
  BufferStatus status{job.id, job.owner.uid,          record.desired.phase,
                      0,      record.desired.failure, record.warnings};
  if (status.phase == Phase::kHeld) status.expires_at = record.desired.expires_at;
  status.kept = holds_only_leftovers(record);
  status.written_off = is_set_aside(record) && has_lost_node(record) && !status.kept;
  if (job.plan)
    status.bytes_per_node = job.plan->bytes_per_node(static_cast<uint32_t>(job.nodes.size()));
  for (size_t node = 0; node < job.nodes.size(); ++node) {
    const size_t host = host_of(record, node);
    status.nodes.push_back(
        {job.nodes[node].name, record.nodes[node], host == node ? "" : job.nodes[host].name});
  }
  return status;
}

}  // namespace cistern::coordinator
