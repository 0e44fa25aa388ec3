// The members that one worker plays: its own, and each lost one whose heir its node is.
//
// A stand-in is a whole engine with an address of its own, which opens the lost member's copies as
// that member would have opened its device after a loss of power. To the others it is that member,
// restarted, so a loss needs no protocol of its own, not even the leader's.
#pragma once

#include "bbd/worker/seat.hpp"
#include "common/control/buffer_protocol.hpp"

namespace cistern::worker {

class Seats {
 public:
  explicit Seats(const Setting& own) : setting_(own), own_(own) {}

  void obey(const Orders& orders);
  [[nodiscard]] ReportWorker report() const;
  /// Null unless it plays the leader.
  Engine* leader();
  Seat& own() { return own_; }

 private:
  struct StandIn {
    std::unique_ptr<store::Disk> disk;
    /// Null until the copies have come to rest.
    std::unique_ptr<Seat> seat{};
  };

  Task<> stand_in_for(NodeId node, protect::Keeper& keeper);

  Setting setting_;
  Seat own_;
  std::map<NodeId, StandIn> stand_ins_;
  Orders orders_;
};

}  // namespace cistern::worker
