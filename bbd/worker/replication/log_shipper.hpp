// Keeps the replicas of one journal up to date, by sending each replica holder the bytes that it
// lacks.
//
// A *shipment* is one generation of the journal as it is sent to one holder, from its first byte
// on. A new shipment starts after a compaction, a failure or a restart of the holder.
#pragma once

#include "bbd/worker/replication/replica_set.hpp"
#include "bbd/worker/store/journal.hpp"

namespace cistern::replication {

/// The Mirror owns one for each journal.
class LogShipper {
 public:
  LogShipper(ThreadPool& pool, fabric::Rpc& rpc) : pool_(pool), rpc_(rpc) {}

  /// Sends the holder what it lacks of `generation`, and returns once it has synced that. Make only
  /// one call at a time for each holder.
  Async<> ship(NodeId replica_holder, const store::JournalGeneration& generation);
  /// True if a ship() to this holder has ever succeeded, so that it has a usable journal.
  [[nodiscard]] bool has_reached(NodeId replica_holder) const {
    return reached_.contains(replica_holder);
  }

 private:
  struct Shipment {
    uint64_t number = 0;
    /// The generation, with the length that the holder has.
    store::JournalGeneration sent{};
    /// The epoch in which the holder's process that received it joined.
    Epoch incarnation{};
  };

  ThreadPool& pool_;
  fabric::Rpc& rpc_;
  std::map<NodeId, Shipment> shipments_;
  std::set<NodeId> reached_;
  SequenceNumbers numbers_{rpc_};
};

}  // namespace cistern::replication
