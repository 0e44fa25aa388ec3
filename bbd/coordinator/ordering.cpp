// The coordinator's part in running jobs in order: it finds the buffers that a job must wait for.
#include "bbd/coordinator/coordinator.hpp"
#include "bbd/coordinator/lifecycle/membership.hpp"
#include "bbd/coordinator/lifecycle/predecessors.hpp"
#include "common/control/client.hpp"

namespace cistern::coordinator {

Task<> Coordinator::check_predecessors(const Record& record) {
  const Dependencies dependencies(record.job);
  const std::map<BufferId, BufferPtr> others = buffers_;
  for (const auto& entry : others) {
    Buffer& other = *entry.second;
    if (!is_undrained(other.record)) continue;
    const bool is_own = is_earlier_run(other.record, record);
    const bool resumed = is_own || precedes(other.record, record);
    other.requeued = other.requeued || is_own;
    if (resumed || feeds(other.record, record) || dependencies.include(other.record))
      co_await check_for_end(other);
    if (resumed && other.ended_at) co_await check_for_down_nodes();
  }
}

Task<> Coordinator::check_aliases(const Buffer& buffer, const NodeReport& report) {
  if (buffer.record.desired.phase != Phase::kForming || !report.worker ||
      report.worker->aliases.empty())
    co_return;
  Record next = buffer.record;
  if (note_aliases(next, *report.worker)) co_await check_predecessors(next);
}

void Coordinator::add_predecessors(const Record& record, Observations& observed) const {
  const BufferId own = record.job.id;
  for (auto run = buffers_.lower_bound({own.job, 0}); run != buffers_.lower_bound(own); ++run) {
    if (is_earlier_run(run->second->record, record))
      observed.earlier_runs.push_back(&run->second->record);
  }
  if (record.desired.phase != Phase::kForming) return;
  const Dependencies dependencies(record.job);
  for (const auto& [id, buffer] : buffers_) {
    const Record& other = buffer->record;
    if (!is_undrained(other)) continue;
    if (!buffer->ended_at && other.desired.phase == Phase::kRunning) {
      if (id.job == record.job.submission_info.submitter &&
          (feeds(other, record) || precedes(other, record)))
        observed.submitter = &other;
      continue;
    }
    // The leader's lock on the checkpoints keeps others waiting, but is gone with a lost leader.
    const bool unlocked = host_of(other, 0) != 0 || down_.contains(other.job.nodes.front().name);
    if (is_earlier_run(other, record) || feeds(other, record) || dependencies.include(other) ||
        (unlocked && precedes(other, record)))
      observed.predecessors.push_back(&other);
  }
}

Async<> Coordinator::await_dependencies(const JoinBuffer& request) {
  const auto may_matter = [](const auto& entry) { return is_undrained(entry.second->record); };
  if (request.submission_info.dependency.empty() || std::ranges::none_of(buffers_, may_matter))
    co_return kDone;
  CO_TRY_LET(job_state, co_await pool_.run([&] { return scheduler_.job_state(request.id.job); }));
  if (!job_state.running) co_return kDone;
  const Dependencies dependencies(request.submission_info.dependency, job_state.uid, job_state.name,
                                  job_state.array_task);
  std::vector<BufferPtr> named;
  for (const auto& [id, buffer] : buffers_) {
    if (dependencies.include(buffer->record)) named.push_back(buffer);
  }
  const Instant deadline = clock_.now() + (kLongPoll / 2);
  for (const BufferPtr& buffer : named) {
    const Record& record = buffer->record;
    co_await check_for_end(*buffer);
    if (!buffer->ended_at && record.desired.phase == Phase::kRunning) continue;
    const bool settled = co_await buffer->changed.wait_for(
        deadline - clock_.now(), [&] { return record.desired.phase > Phase::kDraining; });
    if (!settled) co_return fail(EAGAIN, "job {} is still draining", record.job.id.job);
    if (is_undrained(record)) CO_TRY(check_predecessor(record, request.id.job, false));
  }
  co_return kDone;
}

}  // namespace cistern::coordinator
