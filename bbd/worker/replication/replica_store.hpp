// The receiving end of replication: keeps other members' replicas on this member's devices, and
// serves the requests of replication/protocol.hpp.
#pragma once

#include "bbd/worker/replication/protocol.hpp"
#include "bbd/worker/store/store.hpp"

namespace cistern::replication {

/// The DataServer owns one.
class ReplicaStore {
 public:
  /// The replicas count against the capacity of `store`. A promoted replica (kFailover) stores
  /// none: it is in no replica set, so nobody would free what a late request had left with it.
  ReplicaStore(const store::Device& device, fabric::Rpc& rpc, store::Store& store,
               store::RecoveryMode recovery_mode);

  /// Call it before promoting the replica of `primary`. Refuses all further I/O on that replica,
  /// and returns once none is under way, so that the promoted replica can open the files.
  Task<> close(NodeId primary);
  /// Call it when this member is retired. Refuses all further I/O on replicas, and deletes their
  /// segments, except those of the members that have failed over to this node.
  Task<> delete_replicas();
  /// Reads from the replica of `primary`, and verifies the bytes against the replica of its index.
  /// Fails as Store::read does, but ESTALE may also mean that the bytes have not been replicated
  /// yet.
  Async<> read_checked(NodeId primary, std::span<const store::ExtentRead> wanted);

 private:
  /// The replica of one journal, and how much of its current shipment has arrived.
  struct Log {
    Semaphore lock;
    uint64_t shipment = 0;
    uint64_t length = 0;
    std::unique_ptr<store::DiskFile> file{};
    /// `file` has not yet been renamed over the previous shipment's.
    bool is_temp_file = false;
  };

  /// All that this member holds for one primary.
  struct Replica {
    Replica(const store::Device& device, store::RecycledFiles& recycled_files, NodeId primary)
        : disk(store::replica_disk(device.disk, primary)),
          files(*disk, recycled_files),
          index_lock(device.clock, 1),
          sync_lock(device.clock, 1),
          idle(device.clock) {}

    std::unique_ptr<store::Disk> disk;
    store::SegmentFiles files;
    /// The primary's index. It is rebuilt from the journal's replica only when a reader asks for
    /// bytes that it does not have.
    store::Index index;
    bool index_is_current = false;
    Semaphore index_lock;
    std::set<SegmentId> unsynced;
    Semaphore sync_lock;
    /// The first failure of a sync. The kernel may have dropped the pages that it could not write,
    /// so every later sync fails too.
    Status sync_state = kDone;
    std::map<std::string, Log> logs;
    /// The highest sequence numbers seen in each kind of request.
    uint64_t last_reservation = 0;
    uint64_t last_write = 0;
    uint64_t last_free = 0;
    bool closed = false;
    /// How many blocking calls on the files are under way. `idle` is notified when none is left.
    size_t busy = 0;
    Signal idle;
  };

  Async<ReplicaSegments> list(const ListReplicaSegments& request);
  Status reserve_space(const ReserveReplicaSpace& request);
  Async<> write(const WriteReplica& request);
  Async<> sync(const SyncReplica& request);
  Async<Bytes> read(const ReadReplicaUnchecked& request);
  Async<std::vector<uint32_t>> checksum(const ChecksumReplica& request);
  Async<fabric::BulkData> read_for_client(const ReadReplica& request);
  Async<> free(const FreeReplicaSpace& request);
  Async<> write_log(const WriteLog& request);

  Replica& replica_of(NodeId primary);
  Async<> read_index(Replica& replica);
  /// Runs a blocking call on a replica's files, in the pool. ENODEV if the primary or this member
  /// has failed over, and EIO if this member is retired.
  Async<> run_on_files(Replica& replica, const std::function<Status()>& call);
  static Status append(Replica& replica, Log& log, const WriteLog& request);

  store::Device device_;
  fabric::Rpc& rpc_;
  store::Store& store_;
  bool is_promoted_;
  bool is_retired_ = false;
  std::map<NodeId, Replica> replicas_;
};

}  // namespace cistern::replication
