#include "bbd/worker/store/broadcast_trees.hpp"

namespace cistern::store {
namespace {

constexpr size_t kMaxTrees = 4096;
constexpr size_t kServedReaders = 2;
constexpr uint32_t kChildren = 2;
/// A reader that starts in the middle of a piece is redirected, and so fetches all of it, only if
/// the piece is at most this many times as long as its read.
constexpr uint64_t kMaxReadAmplification = 4;
/// A relay node that goes on reading soon evicts a piece. So one that joined the tree longer ago
/// than this is used only if there is no other.
constexpr Duration kRelayMaxAge = 100ms;

}  // namespace

std::optional<ReadRedirect> BroadcastTrees::redirect_read(NodeId reader,
                                                          std::span<const Extent> extents) {
  for (const Extent& wanted : extents) {
    if (wanted.length < kMinSharedBytes) continue;
    Tree& tree = tree_at(wanted);
    if (tree.served.size() < kServedReaders) tree.served.insert(reader);
    const Extent& piece = tree.piece;
    const bool fits =
        piece.offset == wanted.offset || piece.length <= kMaxReadAmplification * wanted.length;
    if (&wanted == extents.data() && fits && !tree.served.contains(reader))
      return ReadRedirect{piece, add_relay(tree, reader)};
  }
  return std::nullopt;
}

BroadcastTrees::Tree& BroadcastTrees::tree_at(const Extent& wanted) {
  const Instant now = clock_.now();
  const auto after = trees_.upper_bound(key_of(wanted));
  if (after != trees_.begin() && has_start_of(std::prev(after)->second.piece, wanted)) {
    Tree& tree = std::prev(after)->second;
    if (now - std::exchange(tree.last_read, now) > kRelayTtl) tree = {tree.piece, now};
    return tree;
  }
  if (order_.size() == kMaxTrees) {
    trees_.erase(order_.front());
    order_.pop_front();
  }
  order_.push_back(key_of(wanted));
  return trees_[key_of(wanted)] = {wanted, now};
}

/// Adds `reader` to the tree, and returns its parent. Readers that come together fill the tree
/// level by level, and late ones form a chain.
NodeId BroadcastTrees::add_relay(Tree& tree, NodeId reader) {
  const Instant now = clock_.now();
  std::deque<RelayNode>& relays = tree.relays;
  while (!relays.empty() && (relays.front().node == reader ||
                             (relays.size() > 1 && now - relays.front().since > kRelayMaxAge))) {
    relays.pop_front();
  }
  const NodeId parent = relays.empty() ? primary_ : relays.front().node;
  if (!relays.empty() && ++relays.front().children == kChildren) relays.pop_front();
  relays.push_back({reader, now});
  return parent;
}

}  // namespace cistern::store
