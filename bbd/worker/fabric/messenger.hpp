// Authenticated messages between a buffer's workers.
//
// Every frame carries a MAC under the buffer's key, and the epoch of its sender. A small message
// travels in its frame. A large one is lent: the frame says where it is and gives its checksum, and
// the receiver reads it by RMA and says when it has.
//
// Where strangers could read registered memory, nothing lies there in the clear. A frame is
// encrypted with its MAC for a nonce, and a loan under a key of its own, which its offer carries.
#pragma once

#include <map>

#include "bbd/worker/fabric/transport.hpp"
#include "common/async/sync.hpp"
#include "common/control/buffer_state.hpp"

namespace cistern::fabric {

/// Bytes on loan to a peer.
struct BulkHandle {
  uint64_t bulk_id = 0;
  Region region;
  uint32_t checksum = 0;
  /// Empty if the bytes are not encrypted.
  Bytes key{};
};

class Messenger {
 public:
  using Receiver = std::function<void(NodeId, ByteView)>;

  Messenger(Clock& clock, Transport& transport, NodeId self, Bytes key, Receiver receiver);

  /// Moves to a later epoch, and returns the peers whose process has been replaced.
  Result<std::vector<NodeId>> join(const Membership& membership);

  /// Lets a persistent buffer's guests in, and returns those that have left.
  std::vector<ExternalClient> admit(const ExternalClientList& list);
  [[nodiscard]] const std::map<NodeId, ExternalClient>& external_clients() const {
    return external_clients_;
  }

  /// At most kMaxBulkBytes. It may be lost.
  void send(NodeId peer, Bytes message);

  void limit_rate(uint64_t bytes_per_second) { bytes_per_second_ = bytes_per_second; }
  /// Counts bytes that are about to be sent against that limit, and returns how long they must
  /// wait.
  Duration pace(size_t bytes);

  /// Fills memory that it is given, and returns the checksum of that. It must ask nothing of a
  /// peer: such memory is scarce, and two workers would each hold what the other's answer needs.
  using Filler = std::function<Async<uint32_t>(ByteSpan)>;
  /// Lends bytes that are made in place, so that file data is not copied on its way out.
  Async<BulkHandle> allocate_bulk(size_t length, const Filler& fill);
  /// Reads what a peer has lent. `take` is not called if that fails.
  void fetch(NodeId sender, const BulkHandle& handle, Transport::FetchCallback take);
  /// Ends a peer's loan without reading it.
  void decline(NodeId sender, const BulkHandle& handle);

  [[nodiscard]] const Membership& membership() const { return membership_; }
  [[nodiscard]] uint64_t fetched_bytes() const { return fetched_bytes_; }

 private:
  struct Frame;
  struct OpenBulk {
    Region region;
    TimerId expiry;
  };

  [[nodiscard]] Bytes key_for(NodeId peer) const;
  void take_up_early_frames();
  void transmit(NodeId peer, Frame frame);
  Task<> send_as_bulk(NodeId peer, Bytes message);
  Task<BulkBuffer> await_memory(size_t length);
  /// `bytes` are in its memory already, or else are copied there.
  BulkHandle open_bulk(const BulkBuffer& buffer, ByteView bytes, uint32_t checksum);
  void free_bulk(const Region& region);
  void close_bulk(uint64_t bulk_id);
  void receive(ByteView arrived);

  Clock& clock_;
  Transport& transport_;
  NodeId self_;
  Bytes key_;
  Receiver receiver_;
  Membership membership_;
  std::map<NodeId, ExternalClient> external_clients_;
  NodeId newest_external_client_ = kExternalIdBase;
  /// Frames from an epoch or a guest that this worker has yet to hear of.
  std::vector<Bytes> early_;
  /// Its waiters are bounded by the calls in flight.
  Signal bulk_freed_;
  std::map<uint64_t, OpenBulk> open_bulks_;
  uint64_t bulks_made_;
  uint64_t fetched_bytes_ = 0;
  std::optional<uint64_t> bytes_per_second_;
  /// When all that has been counted will have been paid for.
  Instant paid_until_{};
};

}  // namespace cistern::fabric
