// Tracks who has recently read what from a store, so that bytes which many nodes read are passed
// down a broadcast tree and not all sent by the store.
//
// Each *piece*, the extent that a first reader asked for, has a tree of its own. The store serves
// the first two readers itself. The third is told to read the piece from the store and keep it,
// which makes it a *relay node*. Each later reader is redirected to an earlier relay node, and
// becomes one too. So a tree has only nodes that want the bytes, and a read that few nodes share
// still takes one hop. client/relay.hpp is the readers' side.
#pragma once

#include <deque>
#include <map>
#include <set>

#include "bbd/worker/store/protocol.hpp"

namespace cistern::store {

/// Identifies an extent by its segment and its starting offset.
using ExtentKey = std::pair<SegmentId, uint64_t>;
inline ExtentKey key_of(const Extent& extent) { return {extent.segment, extent.offset}; }

/// True if `piece` contains the first byte of `wanted`.
inline bool has_start_of(const Extent& piece, const Extent& wanted) {
  return piece.segment == wanted.segment && piece.offset <= wanted.offset &&
         wanted.offset < piece.offset + piece.length;
}

/// Each member has one, in its replication::StoreRequests. It remembers at most 4096 pieces.
class BroadcastTrees {
 public:
  /// `primary` is this member, which is the root of every tree.
  BroadcastTrees(Clock& clock, NodeId primary) : clock_(clock), primary_(primary) {}

  /// Records a read, and returns where `reader` should get the piece that contains the start of the
  /// first extent. Returns nothing if the store should serve all of the extents itself.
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
    /// The first readers, which the store serves itself.
    std::set<NodeId> served{};
    /// The relay nodes that have room for another child, oldest first.
    std::deque<RelayNode> relays{};
  };

  Tree& tree_at(const Extent& wanted);
  NodeId add_relay(Tree& tree, NodeId reader);

  Clock& clock_;
  NodeId primary_;
  std::map<ExtentKey, Tree> trees_;
  /// The keys of `trees_`, oldest first, for eviction.
  std::deque<ExtentKey> order_;
};

}  // namespace cistern::store
