// Brings the partners' copies of one journal up to date.
#pragma once

#include "bbd/protect/partners.hpp"
#include "bbd/store/journal.hpp"

namespace cistern::protect {

class LogShipper {
 public:
  LogShipper(Pool& pool, fabric::Rpc& rpc) : pool_(pool), rpc_(rpc) {}

  /// Returns once the partner has synced it. One call at a time for each partner.
  Async<> ship(NodeId partner, const store::Edition& edition);
  /// Whether the partner has had the whole of some edition.
  [[nodiscard]] bool has_reached(NodeId partner) const { return reached_.contains(partner); }

 private:
  struct Shipment {
    uint64_t number = 0;
    /// What the partner has, and which of its processes took it.
    store::Edition sent{};
    Epoch life{};
  };

  Pool& pool_;
  fabric::Rpc& rpc_;
  std::map<NodeId, Shipment> shipments_;
  std::set<NodeId> reached_;
  Numbers numbers_{rpc_};
};

}  // namespace cistern::protect
