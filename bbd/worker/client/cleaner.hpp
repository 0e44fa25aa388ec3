// Gives back the dead bytes that share blocks with live ones, by copying those out of their
// segment.
//
// It runs only while its store is crowded. The copies are synced before any file points at them,
// and the originals are released only once that is synced too, so it never costs a synced byte.
#pragma once

#include "bbd/worker/metadata/protocol.hpp"
#include "bbd/worker/replication/protected_store.hpp"

namespace cistern::client {

/// The questions that find all uses of a segment. `owners` are in order.
std::vector<metadata::FindUses> ask_after(SegmentId segment, const std::vector<InodeId>& owners);
/// All that one such question finds, with what its files could be rolled back to.
Async<std::vector<store::Extent>> find_extents(fabric::Rpc& rpc, metadata::FindUses request);

class Cleaner {
 public:
  Cleaner(Clock& clock, fabric::Rpc& rpc, replication::ProtectedStore& store);

  /// It has no copy on its way to a file for as long as this permit lives.
  Task<Semaphore::Permit> pause() { return lock_.acquire(); }

 private:
  Task<> clean();
  /// The segment with the largest share of dead bytes, if any but those `tried` has some.
  [[nodiscard]] std::optional<SegmentId> choose_victim(const std::set<SegmentId>& tried) const;
  Async<> empty(SegmentId victim);
  Async<> move_all(NodeId shard, const metadata::FindUses& request);
  Async<> move(NodeId shard, std::span<const metadata::Use> uses);

  Clock& clock_;
  fabric::Rpc& rpc_;
  replication::ProtectedStore& protected_store_;
  store::Store& store_;
  Semaphore lock_;
  /// After a failure, which may have taken a minute, appends go on without it until then.
  Instant resting_until_{};
};

}  // namespace cistern::client
