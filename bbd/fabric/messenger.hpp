// Authenticated messages between a buffer's workers.
//
// Every frame carries a MAC under the buffer's key, and the epoch of its sender. A small message
// travels in its frame. A large one is lent: the frame says where it is and gives its checksum, and
// the receiver reads it by RMA and says when it has.
#pragma once

#include <deque>
#include <map>

#include "bbd/fabric/transport.hpp"
#include "common/async/clock.hpp"
#include "common/control/buffer_protocol.hpp"

namespace cistern::fabric {

class Messenger {
 public:
  using Receiver = std::function<void(NodeId, ByteView)>;

  Messenger(Clock& clock, Transport& transport, NodeId self, Bytes key, Receiver receiver);

  /// Moves to a later epoch, and returns the peers whose process has been replaced.
  Result<std::vector<NodeId>> join(const Membership& membership);

  /// At most kMaxLoanBytes. It may be lost.
  void send(NodeId peer, Bytes message);

  [[nodiscard]] uint64_t fetched_bytes() const { return fetched_bytes_; }

 private:
  struct Frame;
  struct Loan {
    Region region;
    TimerId expiry;
  };

  void transmit(NodeId peer, Frame frame);
  void lend_waiting();
  void end_loan(uint64_t loan);
  void receive(ByteView sealed);
  void fetch(const Frame& offer);

  Clock& clock_;
  Transport& transport_;
  NodeId self_;
  Bytes key_;
  Receiver receiver_;
  Membership membership_;
  /// Frames from an epoch that this worker has yet to hear of.
  std::vector<Bytes> early_;
  /// Bounded by the calls in flight.
  std::deque<std::pair<NodeId, Bytes>> waiting_for_loan_;
  std::map<uint64_t, Loan> loans_;
  uint64_t loans_made_;
  uint64_t fetched_bytes_ = 0;
};

}  // namespace cistern::fabric
