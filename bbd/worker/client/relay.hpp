// A member's part in the broadcast trees, by which bytes that many nodes read are passed from
// reader to reader. store/broadcast_trees.hpp is the primary's part.
//
// The primary may answer a read with a redirect. That names a *piece*, an extent of at most 1 MiB,
// and a *parent* to get it from, which is an earlier reader or the primary itself. The relay
// fetches the piece, caches it for up to 10 s, and serves it to later readers. The cache holds
// 32 MiB.
//
// Stored bytes never change, so a cached piece is never wrong. After any failure in a tree, the
// reader goes to the primary.
#pragma once

#include <list>

#include "bbd/worker/client/remote_reads.hpp"
#include "bbd/worker/store/broadcast_trees.hpp"

namespace cistern::client {

/// From a redirected reader to its parent. The reply has the piece's bytes. ENOENT if the parent no
/// longer has them.
struct ReadRelayed {
  static constexpr std::string_view kName = "relay.read";
  using Reply = fabric::BulkData;
  store::Extent piece;
};

/// A member's Stores owns one.
class Relay {
 public:
  Relay(Clock& clock, fabric::Rpc& rpc);
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;
  ~Relay() { clock_.cancel(expiry_); }

  /// Reads extents of another member's store, through a tree if that member redirects the read. The
  /// errors are those of store::Read, and ETIMEDOUT after a short timeout.
  Async<> read(NodeId primary, std::span<const store::ExtentRead> wanted, fabric::Timeout timeout);

 private:
  struct CachedPiece {
    store::Extent piece;
    Instant since;
    // NOLINTNEXTLINE(modernize-avoid-c-arrays): a vector would zero it first.
    std::unique_ptr<std::byte[]> memory = std::make_unique_for_overwrite<std::byte[]>(piece.length);
    /// The bytes are still on their way.
    bool fetching = true;
    /// The fetch has succeeded.
    bool intact = false;

    [[nodiscard]] ByteSpan bytes() const { return {memory.get(), piece.length}; }
  };
  using CachedPiecePtr = std::shared_ptr<CachedPiece>;

  /// Sends the read to the primary. Returns null if that sent all of the bytes, and otherwise the
  /// piece to which it redirected the first extent.
  Async<CachedPiecePtr> ask_primary(NodeId primary, std::span<const store::ExtentRead> wanted,
                                    fabric::Timeout timeout);
  /// Fills a piece from its parent or, failing that, from the primary.
  Task<> fetch(CachedPiecePtr cached, NodeId parent);
  Async<> fetch_from_parent(NodeId parent, const store::ExtentRead& whole);
  Async<fabric::BulkData> read_relayed(const ReadRelayed& request);

  /// Returns the cached piece that has the first byte of `wanted`, or null.
  [[nodiscard]] CachedPiecePtr find(const store::Extent& wanted) const;
  CachedPiecePtr add_to_cache(const store::Extent& piece);
  /// Drops the oldest pieces while they have expired or the cache is too large.
  void evict();

  Clock& clock_;
  fabric::Rpc& rpc_;
  std::map<store::ExtentKey, CachedPiecePtr> cache_;
  /// The pieces in `cache_`, oldest first.
  std::deque<CachedPiecePtr> order_;
  uint64_t cached_bytes_ = 0;
  TimerId expiry_{};
  /// The first extent of each read that awaits its primary's reply. A child's request for a piece
  /// may overtake the redirect that makes this node its parent, and then has to wait.
  std::list<store::Extent> requested_;
  Signal changed_;
};

}  // namespace cistern::client
