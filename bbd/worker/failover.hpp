// The members that one worker plays: its own, and each lost one whose heir its node is.
//
// A stand-in is a whole engine with an address of its own, which opens the lost member's copies as
// that member would have opened its device after a loss of power. To the others it is that member,
// restarted, so a loss needs no protocol of its own, not even the leader's.
#pragma once

#include "bbd/worker/member.hpp"
#include "common/control/buffer_protocol.hpp"

namespace cistern::worker {

class HostedMembers {
 public:
  explicit HostedMembers(const MemberSetup& own) : setup_(own), own_(own) {}

  void converge_to(const DesiredState& desired);
  [[nodiscard]] ReportWorker report() const;
  /// Null unless it plays the leader.
  Engine* leader();
  Member& own() { return own_; }

 private:
  struct PromotedReplica {
    std::unique_ptr<store::Disk> disk;
    /// Null until the copies have come to rest.
    std::unique_ptr<Member> member{};
  };

  Task<> promote_replica_of(NodeId node, replication::ReplicaStore& replica_store);

  MemberSetup setup_;
  Member own_;
  std::map<NodeId, PromotedReplica> promoted_replicas_;
  DesiredState desired_;
};

}  // namespace cistern::worker
