// Who has lately read what from a store, so that bytes which many want are passed down a tree.
//
// The first two readers of a piece are simply served. The third is told to keep what it reads, and
// each later one is sent to an earlier one. So a tree has only nodes that want the bytes, and a
// read that no crowd shares still takes one hop.
#pragma once

#include <deque>
#include <map>
#include <set>

#include "bbd/store/protocol.hpp"

namespace cistern::store {

/// Extents by where they begin.
using ExtentKey = std::pair<SegmentId, uint64_t>;
inline ExtentKey key_of(const Extent& extent) { return {extent.segment, extent.offset}; }

/// Whether `piece` has the first byte of `wanted`.
inline bool has_start_of(const Extent& piece, const Extent& wanted) {
  return piece.segment == wanted.segment && piece.offset <= wanted.offset &&
         wanted.offset < piece.offset + piece.length;
}

class Crowds {
 public:
  Crowds(Clock& clock, NodeId holder) : clock_(clock), holder_(holder) {}

  /// Where `reader` should get the start of the first extent. None if it is to be given them all.
  std::optional<Referral> refer(NodeId reader, std::span<const Extent> extents);

 private:
  struct Keeper {
    NodeId node{};
    Instant since;
    uint32_t children = 0;
  };

  struct Crowd {
    Extent piece;
    Instant last_read;
    /// Its first readers.
    std::set<NodeId> served{};
    /// Those with room for another child, oldest first.
    std::deque<Keeper> keepers{};
  };

  Crowd& crowd_at(const Extent& wanted);
  NodeId adopt(Crowd& crowd, NodeId reader);

  Clock& clock_;
  NodeId holder_;
  std::map<ExtentKey, Crowd> crowds_;
  /// Oldest first.
  std::deque<ExtentKey> order_;
};

}  // namespace cistern::store
