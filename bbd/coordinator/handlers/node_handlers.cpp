#include "bbd/coordinator/handlers/node_handlers.hpp"

#include <algorithm>

#include "bbd/coordinator/state/permissions.hpp"
#include "common/base/text.hpp"
#include "common/control/client.hpp"

namespace cistern::coordinator {

void NodeHandlers::add_handlers(Service& service) {
  service.add(this, &NodeHandlers::await_commands);
  service.add(this, &NodeHandlers::join);
  service.add(this, &NodeHandlers::report);
  service.add(this, &NodeHandlers::await_desired_state);
  service.add(this, &NodeHandlers::request_staging_grant);
}

Async<NodeCommands> NodeHandlers::await_commands(const AwaitCommands& request, Caller& caller) {
  CO_TRY(check_privileged(caller, config_));
  co_return co_await node_registry_.await_commands(request);
}

Async<std::optional<Assignment>> NodeHandlers::join(const JoinBuffer& request, Caller& caller) {
  CO_TRY(check_privileged(caller, config_));
  CO_TRY_LET(buffer, co_await admission_.find_or_admit(request));
  if (!buffer) {
    CO_TRY(co_await ordering_.await_dependencies(request));
    co_return std::optional<Assignment>();
  }

  const Record& record = buffer->record;
  const Job& job = record.job;
  if (record.desired.phase > Phase::kRunning) {
    co_return Error{ECANCELED,
                    record.desired.failure.empty() ? "the job has ended" : record.desired.failure};
  }
  const auto share = std::ranges::find(job.nodes, request.node, &NodeShare::name);
  if (share == job.nodes.end()) {
    co_return fail(EINVAL,
                   "Slurm gave the job no node named {}; set name under [node] in bbd.toml "
                   "to the NodeName in slurm.conf",
                   quote(request.node));
  }
  const auto index = static_cast<uint32_t>(share - job.nodes.begin());
  const Assignment assignment{job.id,
                              job.owner,
                              *job.plan,
                              NodeId{index},
                              static_cast<uint32_t>(job.nodes.size()),
                              *share,
                              job.output,
                              record.key,
                              job.title,
                              record.started_by_hook,
                              0,
                              config_.staging,
                              config_.reports.collect && !record.persistence,
                              record.groups,
                              record.home,
                              job.saves_power};
  NodeReport joined = buffer->inbox.latest(record, assignment.node);
  joined.gone = false;
  failure_detector_.on_join(*buffer, assignment.node);
  CO_TRY(co_await BufferUpdater::record_report(*buffer, assignment.node, joined));
  co_return std::optional(assignment);
}

Async<> NodeHandlers::report(const ReportNode& request, Caller& caller) {
  CO_TRY_LET(buffer, accept_heartbeat(request.id, request.node, caller));
  reports_.save_trace(request);
  // The scheduler is asked before the drain can begin, in case the job's owner wants none.
  if (request.report.ended) co_await job_monitor_.on_epilog(*buffer);
  if (request.report.device_failed)
    co_await failed_devices_.requeue_job(*buffer, request.node, request.report.failure);
  co_await ordering_.refresh_for_aliases(*buffer, request.report);
  CO_TRY(co_await BufferUpdater::record_report(*buffer, request.node, request.report));
  if (!request.report.wait_reason.empty()) updater_.evict_leftovers();
  co_return kDone;
}

Async<DesiredState> NodeHandlers::await_desired_state(const AwaitDesiredState& request,
                                                      Caller& caller) {
  CO_TRY_LET(buffer, accept_heartbeat(request.id, request.node, caller));
  DesiredState& desired = buffer->record.desired;
  const uint64_t probes = buffer->liveness.probes;
  co_await buffer->changed.wait_for(kLongPoll, [&] {
    return desired.revision != request.seen_revision || buffer->liveness.probes != probes;
  });
  if (request.seen_revision < buffer->members_revision) co_return desired;
  // The node has the members already, so the reply leaves them out without copying them.
  std::vector<MemberInfo> members = std::exchange(desired.membership.members, {});
  DesiredState abridged = desired;
  desired.membership.members = std::move(members);
  co_return abridged;
}

Async<StagingGrant> NodeHandlers::request_staging_grant(const RequestStagingGrant& request,
                                                        Caller& caller) {
  CO_TRY(check_privileged(caller, config_));
  co_return co_await staging_grants_.take(request);
}

Result<BufferPtr> NodeHandlers::accept_heartbeat(BufferId id, NodeId node, const Caller& caller) {
  TRY(check_privileged(caller, config_));
  BufferPtr buffer = buffers_.find(id);
  if (!buffer || raw(node) >= buffer->record.nodes.size())
    return fail(ENOENT, "the coordinator has no record of buffer {}", to_string(id));
  failure_detector_.on_heartbeat(*buffer, node);
  return buffer;
}

}  // namespace cistern::coordinator
