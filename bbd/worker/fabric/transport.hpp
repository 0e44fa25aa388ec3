// The interface between a worker and the network. fabric_transport.hpp implements it with
// libfabric, and tests replace it with a fake.
//
// Bytes move in two ways. A small *frame* is sent to a peer. Larger data is put in a *bulk buffer*,
// which is registered memory, and the peer *fetches* it from there by RMA.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "common/base/bytes.hpp"
#include "common/base/ids.hpp"
#include "common/base/result.hpp"
#include "common/base/units.hpp"

namespace cistern::fabric {

inline constexpr size_t kMaxFrameBytes = 16 * kKiB;
/// The most file data in one message.
inline constexpr size_t kMaxDataBytes = kMiB;
/// The size of a bulk buffer: the most file data, and room for the rest of a message.
inline constexpr size_t kMaxBulkBytes = kMaxDataBytes + (64 * kKiB);

/// Tells a peer where a bulk buffer is, and gives it the key to read it.
struct Region {
  uint64_t address = 0;
  uint64_t key = 0;
  uint64_t length = 0;
};

/// A bulk buffer: the memory that its owner fills, and the region by which a peer reads it.
struct BulkBuffer {
  ByteSpan memory;
  Region region;
};

/// Bytes fetched from a peer, still in the slot that they were read into. The slot is free again
/// when the last reference goes, on any thread. There are few slots, so never keep one while
/// waiting for another.
using Fetched = std::shared_ptr<const ByteView>;

/// Each Rpc uses one of its own. A transport guarantees neither delivery nor order. Its callbacks
/// run from the event loop, and never inside a call to the transport.
class Transport {
 public:
  /// Is called with each frame that arrives. The bytes are valid only during the call.
  using Receiver = std::function<void(ByteView)>;
  using FetchCallback = std::function<void(Fetched)>;

  virtual ~Transport() = default;

  /// Returns the address that peers pass to set_peer to reach this transport.
  [[nodiscard]] virtual Bytes address() const = 0;
  /// Sets or replaces a peer's address. Sends to and fetches from a peer without one are dropped.
  virtual Status set_peer(NodeId peer, ByteView address) = 0;
  /// Forgets a peer that will never come back.
  virtual void drop_peer(NodeId /*peer*/) {}
  virtual void set_receiver(Receiver receiver) = 0;
  /// True if another user of the fabric could guess the RMA key of this transport or of one of its
  /// peers, and so read that registered memory.
  [[nodiscard]] virtual bool has_guessable_key() const = 0;

  /// Sends a frame of at most kMaxFrameBytes.
  virtual void send(NodeId peer, Bytes frame) = 0;

  /// Takes a bulk buffer of at most kMaxBulkBytes, which is the caller's until free_bulk(). Returns
  /// nothing while all are in use.
  virtual std::optional<BulkBuffer> allocate_bulk(size_t length) = 0;
  virtual void free_bulk(const Region& region) = 0;
  /// Reads a peer's region by RMA, and passes the bytes to `take`. `take` is never called if the
  /// read fails.
  virtual void fetch(NodeId peer, const Region& region, FetchCallback take) = 0;
};

}  // namespace cistern::fabric
