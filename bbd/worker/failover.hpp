// Failover on the worker's side: this is where a lost node's shard and store are taken over.
//
// The coordinator decides that a node is lost, and which node takes over each of its members: see
// bbd/coordinator/lifecycle/failover.hpp. That node is the member's *failover target*, and is one
// of its replica holders, so it already has the member's journals and protected segments. The
// decision reaches the target's worker as MemberInfo::failover_target in the desired state.
//
// HostedMembers::promote_replica_of() then starts a second Member on the replica. This *promoted
// replica* has all the layers of any other member, with the lost member's NodeId and a new fabric
// address. It recovers from the replica as the member would have recovered from its own device
// after a loss of power. The worker reports the new address, and the coordinator publishes it in a
// new epoch. To the other members the lost one has simply restarted, so a failover needs no
// protocol of its own, even if the lost member was the leader.
//
// A promoted replica serves the member's shard and its protected data. It has no mount and takes no
// new data. The member's unprotected data is gone.
#pragma once

#include "bbd/worker/member.hpp"
#include "common/control/buffer_protocol.hpp"

namespace cistern::worker {

/// The members that one worker runs: its own, and a promoted replica of each lost member whose
/// failover target is this node. The Worker owns one.
class HostedMembers {
 public:
  /// Starts the worker's own member, and blocks while that recovers.
  explicit HostedMembers(const MemberSetup& own) : setup_(own), own_(own) {}

  /// Starts a failover for each member that `desired` newly assigns to this node, and passes
  /// `desired` on to every member that runs here. Does nothing if the worker's own member has
  /// failed.
  void converge_to(const DesiredState& desired);
  /// Returns the reports of all the members that run here.
  [[nodiscard]] ReportWorker report() const;
  /// Returns the leader's engine, or null if the leader does not run in this worker.
  Engine* leader();
  Member& own() { return own_; }

 private:
  struct PromotedReplica {
    /// The replica's directory, presented as the member's device.
    std::unique_ptr<store::Disk> disk;
    /// Null until the requests that were using the replica have ended.
    std::unique_ptr<Member> member{};
  };

  /// Takes over member `node`. Closes its replica to further writes, starts a Member on it, and has
  /// the new address reported at once.
  Task<> promote_replica_of(NodeId node, replication::ReplicaStore& replica_store);

  /// The setup of the worker's own member, on which a promoted replica's is based.
  MemberSetup setup_;
  Member own_;
  std::map<NodeId, PromotedReplica> promoted_replicas_;
  /// The latest desired state, for a promoted replica that starts after it arrived.
  DesiredState desired_;
};

}  // namespace cistern::worker
