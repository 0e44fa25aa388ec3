#include "bbd/coordinator/lifecycle.hpp"

#include <algorithm>

#include "bbd/coordinator/membership.hpp"
#include "bbd/coordinator/visits.hpp"
#include "common/text.hpp"
#include "common/wire.hpp"

namespace cistern::coordinator {
namespace {

/// Why a node cannot play its part; empty if it can.
std::string trouble_at(const Record& record, const Circumstances& circumstances, size_t member) {
  const size_t node = host_of(record, member);
  const std::string& failure = record.nodes[node].failure.empty() && node != member
                                   ? worker_of(record, member).failure
                                   : record.nodes[node].failure;
  if (failure.empty() && !circumstances.silent[node]) return {};
  return fmt::format("node {}: {}", record.job.nodes[node].name,
                     failure.empty() ? "its bbd does not answer; tell an administrator" : failure);
}

void enter(Record& record, Phase phase, std::string failure = {}) {
  record.orders.phase = phase;
  record.orders.failure = std::move(failure);
}

bool overlap(const std::string& one, const std::string& other) {
  return is_within(one, other) || is_within(other, one);
}

/// No task has run yet, so there is nothing to save and any failure releases the buffer.
void advance_start(Record& record, const Circumstances& circumstances) {
  std::string failure;
  for (size_t node = 0; failure.empty() && node < record.nodes.size(); ++node) {
    failure = trouble_at(record, circumstances, node);
  }
  if (failure.empty() && record.orders.membership.epoch != Epoch{})
    failure = protection_shortfall(record);
  const Result<bool> hosted = are_hosts_ready(record, circumstances);
  if (failure.empty() && !hosted) failure = hosted.error().message;
  const bool forming = record.orders.phase == Phase::kForming;
  for (const Record* earlier : circumstances.predecessors) {
    if (!forming || earlier->orders.phase != Phase::kHeld) continue;
    const std::string job = std::to_string(earlier->job.id.job);
    failure = fmt::format(
        "stage_in would read stale data, since the drain of job {} to the same "
        "place failed; {}",
        job, advice_on_held_data(job, earlier->orders.kept_until));
  }
  if (circumstances.job_ended || std::ranges::any_of(record.nodes, &NodeReport::ended)) {
    failure = "the job ended before its buffer was ready";
    record.orders.job_over = true;
  }
  const std::optional<Outcome>& staged = worker_of(record, 0).stage_in;
  const auto serving = [](const NodeReport& node) { return node.worker && node.worker->serving; };
  if (!failure.empty()) {
    enter(record, Phase::kReleased, failure);
  } else if (staged) {
    record.warnings = staged->warnings;
    enter(record, staged->failure.empty() ? Phase::kRunning : Phase::kReleased, staged->failure);
  } else if (std::ranges::all_of(record.nodes, serving) && circumstances.predecessors.empty() &&
             *hosted) {
    enter(record, Phase::kStagingIn);
  }
}

/// Each node stops at its own epilog, since tasks elsewhere may still be writing their last words.
void advance_run(Record& record, const Circumstances& circumstances) {
  if (circumstances.epilogs_overdue) record.orders.job_over = true;
  for (size_t member = 0; member < record.nodes.size(); ++member) {
    const size_t node = host_of(record, member);
    const bool failed =
        !record.nodes[node].failure.empty() || !worker_of(record, member).failure.empty();
    const bool stopped = worker_of(record, member).quiet || (record.nodes[node].ended && failed) ||
                         (circumstances.silent[node] && circumstances.job_ended);
    if (!stopped) return;
  }
  record.orders.job_over = true;
  record.orders.drain_attempt = 1;
  enter(record, Phase::kDraining);
}

void advance_drain(Record& record, const Circumstances& circumstances) {
  const WorkerReport& leader = worker_of(record, 0);
  if (leader.drained_attempt == record.orders.drain_attempt) {
    const Outcome& drain = leader.drain;
    for (const std::string& warning : drain.warnings) {
      if (std::ranges::count(record.warnings, warning) == 0) record.warnings.push_back(warning);
    }
    enter(record, drain.failure.empty() ? Phase::kReleased : Phase::kHeld, drain.failure);
  } else if (const std::string trouble = trouble_at(record, circumstances, 0); !trouble.empty()) {
    enter(record, Phase::kHeld, trouble);
  }
  record.awaits_node = record.orders.phase == Phase::kHeld && circumstances.node_missing;
}

/// A retry buys no time. But no time runs while a node is away, since nobody can drain then.
void advance_hold(Record& record, const Circumstances& circumstances) {
  if (circumstances.keep_held == 0 || record.awaits_node) {
    record.orders.kept_until = 0;
  } else if (record.orders.kept_until == 0) {
    record.orders.kept_until = circumstances.now + circumstances.keep_held;
  } else if (circumstances.now > record.orders.kept_until) {
    record.expired = true;
    enter(record, Phase::kReleased, record.orders.failure + "\nits data has expired, and is gone");
  }
}

}  // namespace

Record new_record(Job job, Bytes key) {
  Record record{.job = std::move(job), .key = std::move(key), .orders = {.revision = 1}};
  record.nodes.resize(record.job.nodes.size(), {.gone = true});
  if (!record.job.plan) enter(record, Phase::kReleased, record.job.plan.error().message);
  return record;
}

void advance(Record& record, const Circumstances& circumstances) {
  Orders& orders = record.orders;
  if (orders.phase == Phase::kReleased) return;
  const Bytes before = wire::encode(orders);
  const Epoch epoch = orders.membership.epoch;
  if (can_drop_nodes(record) && circumstances.may_drop_nodes) choose_heirs(record, circumstances);
  update_membership(record);
  if (record.awaits_node && orders.membership.epoch != epoch) retry(record, orders.redirect);
  if (circumstances.hurried && orders.phase >= Phase::kRunning) {
    orders.job_over = true;
    enter(record, Phase::kReleased, "its data was discarded by scancel --hurry");
  }
  advance_visits(record, circumstances);
  if (orders.phase < Phase::kRunning) advance_start(record, circumstances);
  if (orders.phase == Phase::kRunning) advance_run(record, circumstances);
  if (orders.phase == Phase::kDraining) advance_drain(record, circumstances);
  if (orders.phase == Phase::kHeld) advance_hold(record, circumstances);
  if (wire::encode(orders) != before) ++orders.revision;
}

void note_moments(Record& record, bool job_ended, int64_t now_ns) {
  const auto note = [now_ns](int64_t& moment_ns, bool reached) {
    if (reached && moment_ns == 0) moment_ns = now_ns;
  };
  const Phase phase = record.orders.phase;
  Moments& moments = record.moments;
  note(moments.admitted_ns, true);
  note(moments.staging_ns, phase == Phase::kStagingIn || phase == Phase::kRunning);
  note(moments.running_ns, phase == Phase::kRunning);
  note(moments.ended_ns, phase > Phase::kRunning || job_ended ||
                             std::ranges::any_of(record.nodes, &NodeReport::ended));
  if (phase == Phase::kDraining) moments.settled_ns = 0;  // It may be a retry.
  note(moments.settled_ns, phase > Phase::kDraining);
}

void retry(Record& record, const std::string& redirect) {
  for (NodeReport& node : record.nodes) node.failure.clear();  // Each tries its worker again.
  enter(record, Phase::kDraining);
  record.awaits_node = false;
  record.orders.redirect = redirect;
  ++record.orders.drain_attempt;
  ++record.orders.revision;
}

void discard(Record& record) {
  enter(record, Phase::kReleased, "its data was discarded after a failed drain");
  ++record.orders.revision;
}

bool feeds(const Record& writer, const Record& reader) {
  const Phase phase = writer.orders.phase;
  if (phase < Phase::kRunning || phase == Phase::kReleased || !reader.job.plan ||
      writer.job.owner.uid != reader.job.owner.uid) {
    return false;
  }
  const Plan& written = *writer.job.plan;
  std::vector<Staging> outward = written.stage_out;
  for (const Volume& volume : written.volumes)
    outward.insert(outward.end(), volume.stage_out.begin(), volume.stage_out.end());
  std::vector<Staging> inward = reader.job.plan->stage_in;
  for (const Volume& volume : reader.job.plan->volumes) {
    inward.insert(inward.end(), volume.stage_in.begin(), volume.stage_in.end());
    if (!volume.is_persistent()) inward.push_back({.source = volume.source});
  }
  return std::ranges::any_of(inward, [&](const Staging& in) {
    // Only its user may read a list, so it could name any place.
    const std::string source = in.is_list() ? "/" : in.source;
    const auto reaches = [&](const Staging& out) {
      return out.is_list() || overlap(out.destination, source);
    };
    return std::ranges::any_of(outward, reaches) ||
           (written.cache() != nullptr && overlap(written.cache()->source, source)) ||
           (written.checkpoint && overlap(written.checkpoint->destination, source));
  });
}

bool precedes(const Record& writer, const Record& reader) {
  const Phase phase = writer.orders.phase;
  if ((phase != Phase::kRunning && phase != Phase::kDraining) || !reader.job.plan ||
      writer.job.owner.uid != reader.job.owner.uid) {
    return false;
  }
  const std::optional<CheckpointPolicy>& written = writer.job.plan->checkpoint;
  const std::optional<CheckpointPolicy>& read = reader.job.plan->checkpoint;
  return writer.job.id.job == reader.job.id.job ||
         (written && read && written->destination == read->destination);
}

bool can_drop_nodes(const Record& record) {
  const Phase phase = record.orders.phase;
  return record.nodes.size() > 1 && (phase == Phase::kRunning || phase == Phase::kDraining ||
                                     (phase == Phase::kHeld && record.awaits_node));
}

bool is_finished(const Record& record) {
  return record.orders.phase == Phase::kReleased &&
         std::ranges::all_of(record.nodes, &NodeReport::gone);
}

BufferStatus status_of(const Record& record) {
  const Job& job = record.job;
  BufferStatus status{job.id, job.owner.uid,         record.orders.phase,
                      0,      record.orders.failure, record.warnings};
  if (status.phase == Phase::kHeld) status.kept_until = record.orders.kept_until;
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
