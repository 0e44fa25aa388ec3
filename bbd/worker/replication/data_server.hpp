// All of one member's data: its store, the replicas that it holds for others, and the replication,
// parity, repair and scrubbing of its own segments.
//
// This class only wires those parts together. Each part uses only the ones declared before it.
#pragma once

#include "bbd/worker/replication/replica_store.hpp"
#include "bbd/worker/replication/scrubber.hpp"
#include "bbd/worker/replication/store_requests.hpp"
#include "bbd/worker/replication/stripe_planner.hpp"
#include "bbd/worker/replication/stripes.hpp"

namespace cistern::replication {

/// Each worker::Engine owns one.
class DataServer {
 public:
  DataServer(const store::Device& device, fabric::Rpc& rpc, const Plan& plan,
             store::RecoveryMode recovery_mode);

  /// Reads the store's and the stripes' journals back. Blocks. Call it first.
  Status recover();
  /// Call it each time the member enters an epoch, after the Rpc has.
  void join();

  [[nodiscard]] const store::Store& store() const { return store_; }
  ProtectedStore& protected_store() { return protected_store_; }
  ReplicaStore& replica_store() { return replica_store_; }
  Mirror& mirror() { return mirror_; }
  Scrubber& scrubber() { return scrubber_; }

  /// `observer` runs whenever the mirror's or the repairer's figures may have changed.
  void on_progress(const std::function<void()>& observer);
  /// Fills in the figures about space and protection.
  void describe(Usage& usage) const;

 private:
  fabric::Rpc& rpc_;
  store::RecoveryMode recovery_mode_;
  bool has_joined_ = false;
  store::Store store_;
  ReplicaStore replica_store_;
  ReplicaStates replicas_;
  StripeTable stripe_table_;
  StripeCodec stripe_codec_;
  Repairer repairer_;
  Mirror mirror_;
  ProtectedStore protected_store_;
  Stripes stripes_;
  /// Has work only on the leader.
  StripePlanner stripe_planner_;
  Scrubber scrubber_;
  StoreRequests store_requests_;
};

}  // namespace cistern::replication
