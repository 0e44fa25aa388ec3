// The cleaner of a log-structured store. It frees the dead bytes that share blocks with live ones,
// by moving the live ones out of their segment.
//
// It runs only while its store needs cleaning (see store/quota.hpp). The new bytes are synced
// before any file points at them, and the originals are released only once that change is synced
// too. So a crash during cleaning never loses a synced byte.
#pragma once

#include "bbd/worker/metadata/protocol.hpp"
#include "bbd/worker/replication/protected_store.hpp"

namespace cistern::client {

/// Returns the requests that together find all uses of a segment. Each is for one shard, and has at
/// most 8192 inodes. `owners` are the segment's inodes, and must be sorted.
std::vector<metadata::FindUses> find_uses_requests(SegmentId segment,
                                                   const std::vector<InodeId>& owners);
/// Sends one FindUses, repeating it until the answer is complete. Returns the extents that its
/// files use, and those that the shard retains for them, as for a rollback.
Async<std::vector<store::Extent>> find_extents(fabric::Rpc& rpc, metadata::FindUses request);

/// Each member has one, in its ClientLayer.
class Cleaner {
 public:
  /// Registers with the store, whose appends then run the cleaner when that is needed.
  Cleaner(Clock& clock, fabric::Rpc& rpc, replication::ProtectedStore& store);

  /// Waits for any cleaning to end, and prevents more while the permit lives. Meanwhile the store
  /// has no moved bytes that their file has yet to point at.
  Task<Semaphore::Permit> pause() { return lock_.acquire(); }

 private:
  /// Evacuates segments until the store no longer needs cleaning, or each has been tried.
  Task<> clean();
  /// Returns the segment with the largest share of dead bytes, if any has some. Pinned segments and
  /// those in `tried` are left out.
  [[nodiscard]] std::optional<SegmentId> choose_victim(const std::set<SegmentId>& tried) const;
  /// Moves the bytes that files use out of a segment.
  Async<> evacuate(SegmentId victim);
  /// Moves all that `request` finds, in steps. ESTALE if writers keep replacing those bytes.
  Async<> move_all(NodeId shard, const metadata::FindUses& request);
  /// One step: reads the bytes, appends them, makes them durable, and has the shard relocate them.
  Async<> move(NodeId shard, std::span<const metadata::Use> uses);

  Clock& clock_;
  fabric::Rpc& rpc_;
  replication::ProtectedStore& protected_store_;
  store::Store& store_;
  Semaphore lock_;
  /// No cleaning starts before this time. It is set after a slow failure, which may have taken a
  /// minute, so that appends do not each wait for another.
  Instant backoff_until_{};
};

}  // namespace cistern::client
