#include "bbd/worker/failover.hpp"

#include "common/runtime/log.hpp"

namespace cistern::worker {

void HostedMembers::converge_to(const DesiredState& desired) {
  desired_ = desired;
  Engine* engine = own_.engine();
  if (engine == nullptr) return;
  for (uint32_t index = 0; index < desired.membership.members.size(); ++index) {
    const NodeId node{index};
    const bool ours = desired.membership.failover_target_of(node) == setup_.assignment.node;
    if (ours && !promoted_replicas_.contains(node))
      detach(promote_replica_of(node, engine->data().replica_store()));
  }
  own_.converge_to(desired);
  for (auto& [node, promoted] : promoted_replicas_) {
    if (promoted.member) promoted.member->converge_to(desired);
  }
}

ReportWorker HostedMembers::report() const {
  ReportWorker report{setup_.assignment.id, own_.report()};
  for (const auto& [node, promoted] : promoted_replicas_) {
    if (promoted.member) report.promoted_replicas.push_back(promoted.member->report());
  }
  return report;
}

Engine* HostedMembers::leader() {
  if (setup_.assignment.node == kLeader) return own_.engine();
  const auto found = promoted_replicas_.find(kLeader);
  return found != promoted_replicas_.end() && found->second.member ? found->second.member->engine()
                                                                   : nullptr;
}

Task<> HostedMembers::promote_replica_of(NodeId node, replication::ReplicaStore& replica_store) {
  const store::Device& device = setup_.device;
  PromotedReplica& promoted = promoted_replicas_[node] = {store::replica_disk(device.disk, node)};
  co_await replica_store.close(node);
  log::info("taking over member {} from its replica", raw(node));
  Assignment assignment = setup_.assignment;
  assignment.node = node;
  promoted.member =
      std::make_unique<Member>(MemberSetup{setup_.host,
                                           {device.clock, device.pool, *promoted.disk},
                                           setup_.backing,
                                           std::move(assignment),
                                           setup_.mount_point,
                                           store::RecoveryMode::kFailover,
                                           setup_.boot,
                                           setup_.bytes_per_second,
                                           setup_.scrub});
  promoted.member->converge_to(desired_);
  setup_.host.note_milestone();
}

}  // namespace cistern::worker
