#include "bbd/worker/replication/data_server.hpp"

namespace cistern::replication {
namespace {

/// A promoted replica takes no new data.
store::Quota quota_of(const Plan& plan, uint32_t nodes, store::RecoveryMode recovery_mode) {
  if (recovery_mode == store::RecoveryMode::kFailover) return store::Quota();
  return store::Quota(plan.bytes_per_node(nodes), plan.replica_count(nodes));
}

}  // namespace

DataServer::DataServer(const store::Device& device, fabric::Rpc& rpc, const Plan& plan,
                       store::RecoveryMode recovery_mode)
    : rpc_(rpc),
      recovery_mode_(recovery_mode),
      store_(device, rpc.self(), quota_of(plan, rpc.node_count(), recovery_mode)),
      replica_store_(device, rpc, store_, recovery_mode),
      stripe_table_(device, rpc, store_),
      stripe_codec_(device, rpc, store_, stripe_table_),
      repairer_(device.clock, rpc, store_, replicas_, stripe_table_, stripe_codec_),
      mirror_(device, rpc, store_, replicas_, stripe_table_, repairer_),
      protected_store_(rpc, store_, mirror_, repairer_),
      stripes_(device.clock, rpc, protected_store_, stripe_table_, mirror_, repairer_,
               plan.bytes_per_node(rpc.node_count())),
      stripe_planner_(device.clock, rpc, plan.replica_count(rpc.node_count())),
      scrubber_(device.clock, rpc, store_, replicas_, stripe_table_, stripe_codec_, repairer_,
                mirror_),
      store_requests_(device.clock, protected_store_, rpc) {
  mirror_.ship(stripe_table_.journal());
}

Status DataServer::recover() {
  TRY(store_.recover(recovery_mode_));
  return stripe_table_.recover(recovery_mode_);
}

void DataServer::join() {
  const MemberInfo& self = rpc_.member(rpc_.self());
  if (!std::exchange(has_joined_, true)) store_.begin_incarnation(self.since);
  if (self.retired) {
    store_.quota().retire();
    detach(replica_store_.delete_replicas());
  }
  mirror_.join();
  repairer_.restore_missing();
  stripes_.join_epoch();
}

void DataServer::on_progress(const std::function<void()>& observer) {
  mirror_.on_round(observer);
  repairer_.on_progress(observer);
}

void DataServer::describe(Usage& usage) const {
  const store::Quota& quota = store_.quota();
  usage.used_bytes = quota.space().used_bytes;
  usage.peak_bytes = quota.peak_bytes();
  usage.striped_bytes = quota.striped().data_bytes;
  usage.exposed_bytes = mirror_.exposed_bytes();
  usage.repaired_blocks = repairer_.repaired_blocks();
}

}  // namespace cistern::replication
