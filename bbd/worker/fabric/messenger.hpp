// Authenticated one-way messages between a buffer's workers, over a Transport. Rpc (rpc.hpp) builds
// calls on them.
//
// Every frame carries its sender's epoch, and a MAC under the buffer's key or, to and from an
// external client, under that client's key. A message of up to about 16 KiB travels in its frame. A
// larger one is a *bulk transfer*: the sender puts it in a bulk buffer and sends a handle, and the
// receiver reads the buffer by RMA and acknowledges that. The sender frees the buffer on the
// acknowledgement, or after 30 s.
//
// If other users of the fabric could read the registered memory, everything in it is encrypted. A
// frame is encrypted with its MAC as the nonce, and a bulk buffer under a key of its own, which its
// handle carries.
#pragma once

#include <map>

#include "bbd/worker/fabric/transport.hpp"
#include "common/async/sync.hpp"
#include "common/async/thread_pool.hpp"
#include "common/control/buffer_state.hpp"

namespace cistern::fabric {

/// All that a peer needs to read a bulk buffer and to verify its bytes.
struct BulkHandle {
  uint64_t bulk_id = 0;
  Region region;
  /// The CRC32C of the bytes before encryption.
  uint32_t checksum = 0;
  /// The key that decrypts the bytes. Empty if they are not encrypted.
  Bytes key{};
};

/// Each Rpc owns one.
class Messenger {
 public:
  /// Is called with the sender and the bytes of each message. The bytes are valid only during the
  /// call.
  using Receiver = std::function<void(NodeId, ByteView)>;

  /// `lanes` checksum and encrypt the bulk transfers.
  Messenger(Clock& clock, ThreadPool& lanes, Transport& transport, NodeId self, Bytes key,
            Receiver receiver);

  /// Enters the membership's epoch, and returns the peers that have a new process in it. Does
  /// nothing unless the epoch is later than the current one. Frames from a peer's earlier processes
  /// are dropped from then on.
  Result<std::vector<NodeId>> join(const Membership& membership);

  /// Sets the external clients of a persistent buffer. Returns the earlier ones that are not in
  /// `list`, and so have left.
  std::vector<ExternalClient> admit(const ExternalClientList& list);
  [[nodiscard]] const std::map<NodeId, ExternalClient>& external_clients() const {
    return external_clients_;
  }

  /// Sends a message of at most kMaxBulkBytes. It may be lost, and the sender is not told.
  void send(NodeId peer, Bytes message);

  /// Limits the rate of bulk transfers, and of whatever else the caller passes to pace().
  void limit_rate(uint64_t bytes_per_second) { bytes_per_second_ = bytes_per_second; }
  /// Counts bytes that are about to be sent against the rate limit, and returns how long the caller
  /// must wait before it sends them.
  Duration pace(size_t bytes);

  /// Fills the memory that it is given, and returns the CRC32C of those bytes if it knows that
  /// without reading them. It must not call a peer: bulk buffers are scarce, so two workers could
  /// each hold the buffers that the other's reply needs, and deadlock.
  using Filler = std::function<Async<std::optional<uint32_t>>(ByteSpan)>;
  /// Waits for a free bulk buffer, has `fill` write into it, and returns its handle for the caller
  /// to send. Filling it in place saves a copy of file data on its way out. Fails if `fill` does.
  Async<BulkHandle> allocate_bulk(size_t length, const Filler& fill);
  /// Reads a peer's bulk buffer, acknowledges it, and passes the bytes to `take`, or null if they
  /// fail their checksum. `take` is never called if the read fails.
  void fetch(NodeId sender, const BulkHandle& handle, Transport::FetchCallback take);
  /// Tells a peer that it can free a bulk buffer, whether that has been read or not.
  void release_remote(NodeId sender, const BulkHandle& handle);

  [[nodiscard]] const Membership& membership() const { return membership_; }
  /// How many bytes have been read from peers by RMA.
  [[nodiscard]] uint64_t fetched_bytes() const { return fetched_bytes_; }

 private:
  struct Frame;
  /// A bulk buffer that waits for a peer to read it.
  struct OpenBulk {
    Region region;
    TimerId expiry;
  };

  [[nodiscard]] Bytes key_for(NodeId peer) const;
  void retry_early_frames();
  void transmit(NodeId peer, Frame frame);
  Task<> send_as_bulk(NodeId peer, Bytes message);
  Task<BulkBuffer> await_bulk_buffer(size_t length);
  /// Makes the handle of a bulk buffer, and starts its timeout. `bytes` are copied or encrypted
  /// into the buffer, unless they are there already.
  Task<BulkHandle> open_bulk(BulkBuffer buffer, ByteView bytes, std::optional<uint32_t> checksum);
  Task<> verify(NodeId sender, BulkHandle handle, Fetched bytes, Transport::FetchCallback take);
  void free_bulk(const Region& region);
  void close_bulk(uint64_t bulk_id);
  void receive(ByteView arrived);

  Clock& clock_;
  ThreadPool& lanes_;
  Transport& transport_;
  NodeId self_;
  Bytes key_;
  Receiver receiver_;
  Membership membership_;
  std::map<NodeId, ExternalClient> external_clients_;
  NodeId newest_external_client_ = kExternalIdBase;
  /// Frames from an epoch or an external client that this worker does not know yet. They are
  /// processed again when it learns of a new one.
  std::vector<Bytes> early_frames_;
  /// Wakes the tasks that wait for a bulk buffer. The calls in flight bound their number.
  Signal bulk_freed_;
  std::map<uint64_t, OpenBulk> open_bulks_;
  uint64_t last_bulk_id_;
  uint64_t fetched_bytes_ = 0;
  std::optional<uint64_t> bytes_per_second_;
  /// When all the bytes counted by pace() will have been sent, at the limited rate.
  Instant paced_until_{};
};

}  // namespace cistern::fabric
