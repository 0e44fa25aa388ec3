// Keeps other workers' copies on this node's device: serves the requests of protect/protocol.hpp.
#pragma once

#include "bbd/protect/protocol.hpp"
#include "bbd/store/store.hpp"

namespace cistern::protect {

class Keeper {
 public:
  /// The copies count against the capacity of `store`. A stand-in keeps none: it is nobody's
  /// partner, so nobody would free what a late request left with it.
  Keeper(const store::Device& device, fabric::Rpc& rpc, store::Store& store, store::Past past);

  /// Takes no more from an owner, and returns when its files are free to be opened by a stand-in.
  Task<> close(NodeId owner);
  /// For a retired member: deletes the copies, but for those from which it stands in.
  Task<> give_up_copies();
  /// Answers as Store::read does, but ESTALE may also mean that the bytes have not been copied.
  Async<> read_checked(NodeId owner, std::span<const store::Wanted> wanted);

 private:
  struct Log {
    Semaphore turn;
    uint64_t shipment = 0;
    uint64_t length = 0;
    std::unique_ptr<store::DiskFile> file{};
    bool is_draft = false;
  };

  /// One owner's copies.
  struct Ward {
    Ward(const store::Device& device, store::Spares& spares, NodeId owner)
        : disk(store::copies_on(device.disk, owner)),
          files(*disk, spares),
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
    uint64_t last_claim = 0;
    uint64_t last_write = 0;
    uint64_t last_free = 0;
    bool closed = false;
    size_t busy = 0;
    Signal idle;
  };

  Async<Copies> list(const ListCopies& request);
  Status claim(const ClaimRoom& request);
  Async<> write(const WriteCopy& request);
  Async<> sync(const SyncCopies& request);
  Async<Bytes> read(const ReadCopy& request);
  Async<std::vector<uint32_t>> sum(const SumCopy& request);
  Async<fabric::Parcel> read_kept(const ReadKept& request);
  Async<> free(const FreeCopies& request);
  Async<> write_log(const WriteLog& request);

  Ward& ward_of(NodeId owner);
  Async<> read_index(Ward& ward);
  /// Runs a blocking call on a ward's files, unless its owner or this node has been dropped.
  Async<> work(Ward& ward, const std::function<Status()>& call);
  static Status append(Ward& ward, Log& log, const WriteLog& request);

  store::Device device_;
  fabric::Rpc& rpc_;
  store::Store& store_;
  bool stands_in_;
  bool is_retired_ = false;
  std::map<NodeId, Ward> wards_;
};

}  // namespace cistern::protect
