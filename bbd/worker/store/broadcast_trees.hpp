// Who has lately read what from a store, so that bytes which many want are passed down a tree.
//
// The first two readers of a piece are simply served. The third is told to keep what it reads, and
// each later one is sent to an earlier one. So a tree has only nodes that want the bytes, and a
// read that no crowd shares still takes one hop.
#pragma once

#include <deque>
#include <map>
#include <set>

#include "bbd/worker/store/protocol.hpp"

namespace cistern::store {

/// Extents by where they begin.
using ExtentKey = std::pair<SegmentId, uint64_t>;
inline ExtentKey key_of(const Extent& extent) { return {extent.segment, extent.offset}; }

/// Whether `piece` has the first byte of `wanted`.
inline bool has_start_of(const Extent& piece, const Extent& wanted) {
  return piece.segment == wanted.segment && piece.offset <= wanted.offset &&
         wanted.offset < piece.offset + piece.length;
}

class BroadcastTrees {
 public:
  BroadcastTrees(Clock& clock, NodeId primary) : clock_(clock), primary_(primary) {}

  /// Where `reader` should get the start of the first extent. None if it is to be given them all.
  std::optional<ReadRedirect> redirect_read(NodeId reader, std::span<const Extent> extents);

 private:
  struct RelayNode {
    NodeId node{};
    Instant since;
    uint32_t children = 0;
  };

  struct Tree {
    Extent piece;
    Instant last_read;
    /// Its first readers.
    std::set<NodeId> served{};
    /// Those with room for another child, oldest first.
    std::deque<RelayNode> relays{};
  };

  Tree& tree_at(const Extent& wanted);
  NodeId adopt(Tree& tree, NodeId reader);

  Clock& clock_;
  NodeId primary_;
  std::map<ExtentKey, Tree> trees_;
  /// Oldest first.
  std::deque<ExtentKey> order_;
};

}  // namespace cistern::store
