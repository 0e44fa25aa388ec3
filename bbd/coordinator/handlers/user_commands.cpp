#include "bbd/coordinator/handlers/user_commands.hpp"

#include <algorithm>
#include <set>

#include "bbd/coordinator/lifecycle/leftovers.hpp"
#include "bbd/coordinator/lifecycle/lifecycle.hpp"
#include "bbd/coordinator/state/permissions.hpp"
#include "bbd/worker/fabric/derived_keys.hpp"
#include "common/control/client.hpp"
#include "common/plan/volumes.hpp"

namespace cistern::coordinator {
namespace {

void add_to_pool_figures(std::vector<NodeStats>& nodes, const std::string& pool,
                         const BufferStatus& buffer) {
  for (const NodeStatus& share : buffer.nodes) {
    const auto node = std::ranges::lower_bound(nodes, share.name, {}, &NodeStats::name);
    if (node == nodes.end() || node->name != share.name || !share.holds_data()) continue;
    const auto stats = std::ranges::find(node->pools, pool, &PoolStats::name);
    if (stats == node->pools.end()) continue;
    stats->reserved_bytes += buffer.bytes_per_node;
    stats->used_bytes += share.usage().used_bytes;
    if (share.report.ended) stats->undrained_bytes += share.usage().used_bytes;
  }
}

void count_failures(const Record& record, Summary::Failures& failures) {
  const DesiredState& desired = record.desired;
  const auto is_lost = [](const MemberInfo& member) { return member.failover_target.has_value(); };
  if (std::ranges::any_of(record.nodes, &NodeReport::device_failed)) {
    ++failures.device;
  } else if (desired.phase == Phase::kReleased && record.timestamps.running_ns == 0 &&
             !desired.job_over) {
    ++failures.start;
  }
  if (std::ranges::any_of(desired.membership.members, is_lost)) ++failures.node;
  if (desired.drain_attempt > 1 || (desired.drain_attempt == 1 && !desired.failure.empty()))
    ++failures.drain;
  if (record.expired) ++failures.expiry;
}

}  // namespace

void UserCommands::add_handlers(Service& service) {
  service.add(this, &UserCommands::list);
  service.add(this, &UserCommands::await_buffers);
  service.add(this, &UserCommands::find_undrained);
  service.add(this, &UserCommands::get_file_access);
  service.add(this, &UserCommands::retry_drain);
  service.add(this, &UserCommands::discard_buffer);
  service.add(this, &UserCommands::find_buffers_on_nodes);
  service.add(this, &UserCommands::survey_datasets);
  service.add(this, &UserCommands::summarise);
}

Result<std::vector<BufferStatus>> UserCommands::list(const ListBuffers& request, Caller& caller) {
  std::vector<BufferStatus> statuses;
  if (request.job) {
    TRY_LET(runs, buffers_.runs_of(*request.job, caller));
    for (const BufferPtr& buffer : runs) statuses.push_back(present_status(*buffer));
    return statuses;
  }
  for (const auto& [id, buffer] : buffers_.all()) {
    const Record& record = buffer->record;
    const bool visible = is_privileged(caller, config_) || caller.uid == record.job.owner.uid;
    if (!visible || is_finished(record) || record.persistence) continue;
    // A lost node may never come back to be cleaned.
    BufferStatus status = present_status(*buffer);
    if (status.phase != Phase::kReleased || !status.is_settled())
      statuses.push_back(std::move(status));
  }
  return statuses;
}

Async<std::vector<BufferStatus>> UserCommands::await_buffers(const AwaitBuffers& request,
                                                             Caller& caller) {
  CO_TRY_LET(runs, buffers_.runs_of(request.job, caller));
  const Instant deadline = clock_.now() + kLongPoll;
  for (const BufferPtr& buffer : runs) {
    co_await buffer->changed.wait_for(deadline - clock_.now(),
                                      [&] { return present_status(*buffer).is_settled(); });
  }
  co_return list({request.job}, caller);
}

Async<std::vector<uint32_t>> UserCommands::find_undrained(const FindUndrained& request,
                                                          Caller& caller) {
  std::vector<BufferPtr> submitted;
  for (const auto& [id, buffer] : buffers_.all()) {
    const Job& job = buffer->record.job;
    if (job.submission_info.submission == request.submission && id.job != 0 &&
        (is_privileged(caller, config_) || caller.uid == job.owner.uid))
      submitted.push_back(buffer);
  }
  std::vector<uint32_t> jobs;
  for (const BufferPtr& buffer : submitted) {
    const Record& record = buffer->record;
    if (record.desired.phase == Phase::kReleased) continue;
    co_await job_monitor_.check_for_end(*buffer);
    if (buffer->job_status.ended_at && !buffer->job_status.requeued)
      jobs.push_back(record.job.id.job);
  }
  co_return jobs;
}

Result<FileAccess> UserCommands::get_file_access(const GetFileAccess& request, Caller& caller) {
  TRY_LET(runs, buffers_.runs_of(request.job, caller));
  std::erase_if(runs, [&](const BufferPtr& run) {
    const uint32_t restart = run->record.job.id.restart;
    return run->record.desired.phase == Phase::kReleased ||
           request.restart.value_or(restart) != restart;
  });
  if (runs.empty())
    return fail(ENOENT, "the buffer of job {0} is gone; see 'bbctl status {0}'", request.job);
  const Record& record = runs.back()->record;
  if (caller.uid != record.job.owner.uid && caller.uid != 0)
    return fail(EACCES, "only the job's owner and root may read its files");
  for (const NodeStatus& node : present_status(*runs.back()).nodes) {
    const std::optional<WorkerReport>& worker = node.report.worker;
    if (node.holds_data() && !node.silent && node.report.failure.empty() && worker &&
        !worker->files_address.empty())
      return FileAccess{worker->files_address, fabric::reading_key(record.key)};
  }
  return fail(EAGAIN, "no worker of job {0} answers; see 'bbctl status {0}'", request.job);
}

Status UserCommands::retry_drain(const RetryDrain& request, Caller& caller) {
  if (!request.redirect.empty() && !request.redirect.on_backing()) {
    return fail(EINVAL, "the destination must be an absolute path, or start with s3://");
  }
  return change_held(request.job, caller, [&](Record& record) { retry(record, request.redirect); });
}

Status UserCommands::discard_buffer(const DiscardBuffer& request, Caller& caller) {
  return change_held(request.job, caller, discard);
}

Result<std::vector<BufferId>> UserCommands::find_buffers_on_nodes(const FindBuffersOnNodes& request,
                                                                  Caller& caller) {
  TRY(check_privileged(caller, config_));
  const std::set<std::string> wanted(request.nodes.begin(), request.nodes.end());
  std::vector<BufferId> tenants;
  for (const auto& [id, buffer] : buffers_.all()) {
    if (buffer->record.desired.phase == Phase::kReleased || holds_only_leftovers(buffer->record))
      continue;
    const auto is_needed = [&](const NodeStatus& node) {
      return node.failover_target.empty() && wanted.contains(node.name);
    };
    if (std::ranges::any_of(status_of(buffer->record).nodes, is_needed)) tenants.push_back(id);
  }
  return tenants;
}

Async<DatasetSurvey> UserCommands::survey_datasets(const SurveyDatasets& request, Caller& caller) {
  DatasetFilter filter{.evict = request.evict};
  if (!is_privileged(caller, config_)) filter.uid = caller.uid;
  if (!filter.evict.empty()) CO_TRY(check_volume_name(filter.evict));
  co_return co_await node_registry_.survey(filter);
}

Result<Summary> UserCommands::summarise(const GetSummary& /*request*/) {
  Summary summary{node_registry_.stats(), std::vector<uint32_t>(raw(Phase::kReleased))};
  for (const auto& [id, buffer] : buffers_.all()) {
    const Record& record = buffer->record;
    count_failures(record, summary.failures);
    if (record.desired.phase == Phase::kReleased || holds_only_leftovers(record)) continue;
    const BufferStatus status = status_of(record);
    if (!record.persistence) ++summary.buffers.at(raw(status.phase));
    const Usage usage = status.total_usage();
    if (status.phase == Phase::kDraining) {
      const Duration age(std::max<int64_t>(clock_.wall_ns() - record.timestamps.ended_ns, 0));
      summary.oldest_drain_seconds =
          std::max(summary.oldest_drain_seconds, static_cast<uint64_t>(age / 1s));
      summary.draining_bytes += usage.used_bytes;
    }
    summary.exposed_bytes += usage.exposed_bytes;
    summary.repaired_blocks += usage.repaired_blocks;
    add_to_pool_figures(summary.nodes, record.job.plan->pool, status);
  }
  return summary;
}

BufferStatus UserCommands::present_status(const Buffer& buffer) const {
  BufferStatus status = status_of(buffer.record);
  const std::vector<bool> silent = failure_detector_.silent_nodes(buffer);
  for (size_t node = 0; node < silent.size(); ++node) status.nodes[node].silent = silent[node];
  return status;
}

Status UserCommands::change_held(uint32_t job, const Caller& caller,
                                 const std::function<void(Record&)>& change) {
  TRY_LET(runs, buffers_.runs_of(job, caller));
  std::erase_if(
      runs, [](const BufferPtr& buffer) { return buffer->record.desired.phase != Phase::kHeld; });
  if (runs.empty()) return fail(EINVAL, "job {0} has no failed drain; see 'bbctl status {0}'", job);
  for (const BufferPtr& buffer : runs) {
    Record next = buffer->record;
    change(next);
    TRY(updater_.update(*buffer, std::move(next)));
  }
  return kDone;
}

}  // namespace cistern::coordinator
