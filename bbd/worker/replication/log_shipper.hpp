// Brings the partners' copies of one journal up to date.
#pragma once

#include "bbd/worker/replication/replica_set.hpp"
#include "bbd/worker/store/journal.hpp"

namespace cistern::replication {

class LogShipper {
 public:
  LogShipper(Pool& pool, fabric::Rpc& rpc) : pool_(pool), rpc_(rpc) {}

  /// Returns once the partner has synced it. One call at a time for each partner.
  Async<> ship(NodeId replica_holder, const store::JournalGeneration& generation);
  /// Whether the partner has had the whole of some edition.
  [[nodiscard]] bool has_reached(NodeId replica_holder) const {
    return reached_.contains(replica_holder);
  }

 private:
  struct Shipment {
    uint64_t number = 0;
    /// What the partner has, and which of its processes took it.
    store::JournalGeneration sent{};
    Epoch incarnation{};
  };

  Pool& pool_;
  fabric::Rpc& rpc_;
  std::map<NodeId, Shipment> shipments_;
  std::set<NodeId> reached_;
  SequenceNumbers numbers_{rpc_};
};

}  // namespace cistern::replication
