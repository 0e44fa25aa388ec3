// Keeps other workers' copies on this node's device: serves the requests of protect/protocol.hpp.
#pragma once

#include "bbd/worker/replication/protocol.hpp"
#include "bbd/worker/store/store.hpp"

namespace cistern::replication {

class ReplicaStore {
 public:
  /// The copies count against the capacity of `store`. A stand-in keeps none: it is nobody's
  /// partner, so nobody would free what a late request left with it.
  ReplicaStore(const store::Device& device, fabric::Rpc& rpc, store::Store& store,
               store::RecoveryMode recovery_mode);

  /// Takes no more from an owner, and returns when its files are free to be opened by a stand-in.
  Task<> close(NodeId primary);
  /// For a retired member: deletes the copies, but for those from which it stands in.
  Task<> delete_replicas();
  /// Answers as Store::read does, but ESTALE may also mean that the bytes have not been copied.
  Async<> read_checked(NodeId primary, std::span<const store::ExtentRead> wanted);

 private:
  struct Log {
    Semaphore lock;
    uint64_t shipment = 0;
    uint64_t length = 0;
    std::unique_ptr<store::DiskFile> file{};
    bool is_temp_file = false;
  };

  /// One owner's copies.
  struct Replica {
    Replica(const store::Device& device, store::RecycledFiles& recycled_files, NodeId primary)
        : disk(store::replica_disk(device.disk, primary)),
          files(*disk, recycled_files),
          indexer(device.clock, 1),
          syncer(device.clock, 1),
          idle(device.clock) {}

    std::unique_ptr<store::Disk> disk;
    store::SegmentFiles files;
    /// Read from its copy only when a reader needs more than this has.
    store::Index index;
    bool index_is_current = false;
    Semaphore indexer;
    std::set<SegmentId> unsynced;
    Semaphore syncer;
    /// After a failed sync the kernel may have dropped pages, so no later one can promise anything.
    Status sync_state = kDone;
    std::map<std::string, Log> logs;
    uint64_t last_reservation = 0;
    uint64_t last_write = 0;
    uint64_t last_free = 0;
    bool closed = false;
    size_t busy = 0;
    Signal idle;
  };

  Async<ReplicaSegments> list(const ListReplicaSegments& request);
  Status reserve_space(const ReserveReplicaSpace& request);
  Async<> write(const WriteReplica& request);
  Async<> sync(const SyncReplica& request);
  Async<Bytes> read(const ReadReplicaUnchecked& request);
  Async<std::vector<uint32_t>> sum(const ChecksumReplica& request);
  Async<fabric::BulkData> read_for_client(const ReadReplica& request);
  Async<> free(const FreeReplicaSpace& request);
  Async<> write_log(const WriteLog& request);

  Replica& replica_of(NodeId primary);
  Async<> read_index(Replica& replica);
  /// Runs a blocking call on a ward's files, unless its owner or this node has been dropped.
  Async<> work(Replica& replica, const std::function<Status()>& call);
  static Status append(Replica& replica, Log& log, const WriteLog& request);

  store::Device device_;
  fabric::Rpc& rpc_;
  store::Store& store_;
  bool is_promoted_;
  bool is_retired_ = false;
  std::map<NodeId, Replica> replicas_;
};

}  // namespace cistern::replication
