#include "bbd/coordinator/services/failed_devices.hpp"

#include "bbd/coordinator/state/permissions.hpp"

namespace cistern::coordinator {

void FailedDevices::add_handlers(Service& service) {
  service.add(this, &FailedDevices::report_stats);
}

Task<> FailedDevices::requeue_job(Buffer& buffer, NodeId node, const std::string& failure) {
  const Record& record = buffer.record;
  if (record.persistence || record.desired.phase >= Phase::kRunning) co_return;
  const BufferId id = record.job.id;
  const std::string name = record.job.nodes[raw(node)].name;
  node_registry_.note_pool_failure(name, record.job.plan->pool, failure);
  if (std::exchange(buffer.requeue_requested, true)) co_return;
  const std::string avoided = config_.gres ? "" : name;
  const Status requeued = co_await pool_.run([&] { return scheduler_.requeue(id.job, avoided); });
  if (requeued) log::warn("buffer {}: requeued, since node {}: {}", to_string(id), name, failure);
  co_await update_withdrawals();
  co_await job_monitor_.check_for_end(buffer);
}

Task<> FailedDevices::update_withdrawals() {
  if (!config_.gres) co_return;
  const std::vector<NodeStats> nodes = node_registry_.stats();
  const Instant now = clock_.now();
  const Status updated = co_await pool_.run([&] { return withdrawals_.reconcile(nodes, now); });
  if (!updated) withdrawal_failed_.warn(updated.error().message);
}

Async<> FailedDevices::report_stats(const ReportStats& request, Caller& caller) {
  CO_TRY(check_privileged(caller, config_));
  node_registry_.note_stats(request.node);
  co_await update_withdrawals();
  co_return kDone;
}

}  // namespace cistern::coordinator
