#include "bbd/coordinator/services/job_ordering.hpp"

#include <algorithm>

#include "bbd/coordinator/lifecycle/predecessors.hpp"
#include "common/control/client.hpp"

namespace cistern::coordinator {

Task<> JobOrdering::refresh_predecessors(const Record& record) {
  const Dependencies dependencies(record.job);
  const std::map<BufferId, BufferPtr> others = buffers_.all();
  for (const auto& entry : others) {
    Buffer& other = *entry.second;
    if (!is_undrained(other.record)) continue;
    const bool is_own = is_earlier_run(other.record, record);
    const bool resumed = is_own || has_checkpoints_for(other.record, record);
    other.job_status.requeued = other.job_status.requeued || is_own;
    if (resumed || has_input_for(other.record, record) || dependencies.include(other.record))
      co_await job_monitor_.check_for_end(other);
    if (resumed && other.job_status.ended_at) co_await failure_detector_.check_for_down_nodes();
  }
}

Task<> JobOrdering::refresh_for_aliases(const Buffer& buffer, const NodeReport& report) {
  if (buffer.record.desired.phase != Phase::kStarting || !report.worker ||
      report.worker->aliases.empty())
    co_return;
  Record next = buffer.record;
  if (merge_aliases(next, *report.worker)) co_await refresh_predecessors(next);
}

Async<> JobOrdering::await_dependencies(const JoinBuffer& request) {
  const auto may_matter = [](const auto& entry) { return is_undrained(entry.second->record); };
  if (request.submission_info.dependency.empty() ||
      std::ranges::none_of(buffers_.all(), may_matter))
    co_return kDone;
  CO_TRY_LET(state, co_await pool_.run([&] { return scheduler_.job_state(request.id.job); }));
  if (!state.running) co_return kDone;
  const Dependencies dependencies(request.submission_info.dependency, state.uid, state.name,
                                  state.array_task);
  std::vector<BufferPtr> named;
  for (const auto& [id, buffer] : buffers_.all()) {
    if (dependencies.include(buffer->record)) named.push_back(buffer);
  }
  const Instant deadline = clock_.now() + (kLongPoll / 2);
  for (const BufferPtr& buffer : named) {
    const Record& record = buffer->record;
    co_await job_monitor_.check_for_end(*buffer);
    if (!buffer->job_status.ended_at && record.desired.phase == Phase::kRunning) continue;
    const bool settled = co_await buffer->changed.wait_for(
        deadline - clock_.now(), [&] { return record.desired.phase > Phase::kDraining; });
    if (!settled) co_return fail(EAGAIN, "job {} is still draining", record.job.id.job);
    if (is_undrained(record)) CO_TRY(check_predecessor(record, request.id.job, false));
  }
  co_return kDone;
}

}  // namespace cistern::coordinator
