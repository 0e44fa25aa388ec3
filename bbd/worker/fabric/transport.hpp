// The seam between workers: small frames that are sent, and large ones that are lent and fetched.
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
inline constexpr size_t kMaxBulkBytes = kMaxDataBytes + (64 * kKiB);

/// Registered memory that a peer may read.
struct Region {
  uint64_t address = 0;
  uint64_t key = 0;
  uint64_t length = 0;
};

/// Registered memory to fill for a peer.
struct BulkBuffer {
  ByteSpan memory;
  Region region;
};

/// Bytes from a peer, where they arrived. There are few such places, so nobody may keep one while
/// waiting for another.
using Fetched = std::shared_ptr<const ByteView>;

/// Promises neither delivery nor order. Callbacks come from the loop, never from inside a call.
class Transport {
 public:
  /// The bytes last only until it returns.
  using Receiver = std::function<void(ByteView)>;
  using FetchCallback = std::function<void(Fetched)>;

  virtual ~Transport() = default;

  /// What peers pass to set_peer to reach this endpoint.
  [[nodiscard]] virtual Bytes address() const = 0;
  virtual Status set_peer(NodeId peer, ByteView address) = 0;
  /// For one that will never be back.
  virtual void drop_peer(NodeId /*peer*/) {}
  virtual void set_receiver(Receiver receiver) = 0;
  /// A stranger on the fabric could read its registered memory, or that of one of its peers.
  [[nodiscard]] virtual bool has_guessable_key() const = 0;

  virtual void send(NodeId peer, Bytes frame) = 0;

  /// At most kMaxBulkBytes. Empty while the whole pool is on loan.
  virtual std::optional<BulkBuffer> allocate_bulk(size_t length) = 0;
  virtual void free_bulk(const Region& region) = 0;
  /// Reads a peer's region by RMA. `take` is not called if that fails.
  virtual void fetch(NodeId peer, const Region& region, FetchCallback take) = 0;
};

}  // namespace cistern::fabric
