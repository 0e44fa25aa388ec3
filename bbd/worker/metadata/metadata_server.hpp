// All of one member's metadata: its shard, and the handlers of the requests that a shard serves.
#pragma once

#include "bbd/worker/metadata/content_requests.hpp"
#include "bbd/worker/metadata/file_locks.hpp"
#include "bbd/worker/metadata/inode_requests.hpp"
#include "bbd/worker/metadata/name_requests.hpp"
#include "bbd/worker/metadata/transactions.hpp"
#include "bbd/worker/metadata/writers.hpp"

namespace cistern::metadata {

/// Each worker::Engine owns one. It only wires its parts together.
class MetadataServer {
 public:
  /// `owner` owns the root directories.
  MetadataServer(const store::Device& device, fabric::Rpc& rpc, Owner owner, const Plan& plan,
                 Limits limits)
      : shard_(device, rpc, owner, plan, limits),
        writers_(shard_, rpc.service()),
        name_requests_(shard_, writers_, rpc.service()),
        inode_requests_(shard_, rpc.service()),
        content_requests_(shard_, rpc),
        lock_requests_(device.clock, shard_, rpc.service()),
        transactions_(device.clock, rpc, shard_) {}

  Shard& shard() { return shard_; }

  /// Forgets what replaced processes had open and locked, and resumes unfinished transactions. Call
  /// it each time the member enters an epoch, after the Rpc has.
  void join(const Membership& membership) {
    for (const NodeId replaced : shard_.join(membership)) forget_locks_and_writers(replaced);
    transactions_.review_soon();
  }

  /// Ends the leases, open references and locks of an external client that has left.
  void forget_client(NodeId node) {
    shard_.forget(node);
    forget_locks_and_writers(node);
  }

 private:
  void forget_locks_and_writers(NodeId node) {
    lock_requests_.forget(node);
    writers_.forget(node);
  }

  Shard shard_;
  Writers writers_;
  NameRequests name_requests_;
  InodeRequests inode_requests_;
  ContentRequests content_requests_;
  LockRequests lock_requests_;
  Transactions transactions_;
};

}  // namespace cistern::metadata
