#include "bbd/coordinator/state/job_monitor.hpp"

namespace cistern::coordinator {
namespace {

/// How often Slurm is asked whether a running job still runs, in case no epilog says that it ended.
constexpr Duration kCheckInterval = 30s;

/// True if each node has had its epilog or has been down. Slurm runs none on a node that has been
/// down.
bool awaits_no_epilog(const Buffer& buffer) {
  const Record& record = buffer.record;
  for (size_t node = 0; node < record.nodes.size(); ++node) {
    if (!record.nodes[node].ended &&
        !buffer.liveness.been_down.contains(record.job.nodes[node].name))
      return false;
  }
  return true;
}

}  // namespace

Task<> JobMonitor::refresh(Buffer& buffer) {
  JobStatus& status = buffer.job_status;
  status.last_checked = clock_.now();
  const uint32_t job = buffer.record.job.id.job;
  const auto state = co_await pool_.run([&] { return scheduler_.job_state(job); });
  if (!state) co_return;
  status.superseded = !state->is_of(buffer.record.job);
  status.requeued = status.requeued || state->has_requeued(buffer.record.job);
  if (state->running && !status.superseded) co_return;
  if (!status.ended_at) status.ended_at = clock_.now();
  status.failed = status.failed || (state->failed && !status.superseded);
  status.hurried = state->hurried && !status.superseded;
}

Task<> JobMonitor::check_for_end(Buffer& buffer) {
  if (!buffer.job_status.ended_at && !buffer.record.persistence) co_await refresh(buffer);
}

Task<> JobMonitor::on_epilog(Buffer& buffer) {
  if (!std::exchange(buffer.job_status.epilog_seen, true)) co_await check_for_end(buffer);
}

Task<> JobMonitor::poll(Buffer& buffer) {
  const bool starting = buffer.record.desired.phase < Phase::kRunning;
  const bool due = starting || awaits_no_epilog(buffer) ||
                   clock_.now() - buffer.job_status.last_checked >= kCheckInterval;
  if (due) co_await check_for_end(buffer);
}

void JobMonitor::observe(const Buffer& buffer, Observations& observed) const {
  const JobStatus& status = buffer.job_status;
  observed.hurried = status.hurried;
  observed.requeued = status.requeued;
  observed.job_failed = status.failed || status.requeued;
  observed.job_ended = status.ended_at.has_value();
  observed.epilogs_overdue =
      status.ended_at &&
      (clock_.now() - *status.ended_at >= config_.epilog_grace || awaits_no_epilog(buffer));
}

}  // namespace cistern::coordinator
