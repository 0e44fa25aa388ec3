// What the coordinator does about a node whose device cannot be used.
#include "bbd/coordinator/coordinator.hpp"

namespace cistern::coordinator {

Async<> Coordinator::report_figures(const ReportFigures& request, Caller& caller) {
  CO_TRY(check_site(caller));
  node_registry_.note_figures(request.node);
  co_await withdraw_nodes();
  co_return kDone;
}

/// It comes before the failure is in the record, so no task of the job has been let start.
Task<> Coordinator::move_job_away(Buffer& buffer, NodeId node, const std::string& trouble) {
  const Record& record = buffer.record;
  if (record.persistence || record.desired.phase >= Phase::kRunning) co_return;
  const BufferId id = record.job.id;
  const std::string name = record.job.nodes[raw(node)].name;
  node_registry_.note_trouble(name, record.job.plan->pool, trouble);
  if (std::exchange(buffer.moved_away, true)) co_return;
  const std::string avoided = config_.gres ? "" : name;
  const Status requeued = co_await pool_.run([&] { return scheduler_.requeue(id.job, avoided); });
  if (requeued) log::warn("buffer {}: requeued, since node {}: {}", to_string(id), name, trouble);
  co_await withdraw_nodes();
  co_await check_for_end(buffer);
}

Task<> Coordinator::withdraw_nodes() {
  if (!config_.gres) co_return;
  const std::vector<NodeFigures> nodes = node_registry_.figures();
  const Instant now = clock_.now();
  const Status followed = co_await pool_.run([&] { return withdrawals_.follow(nodes, now); });
  if (!followed) withdrawal_failed_.warn(followed.error().message);
}

}  // namespace cistern::coordinator
