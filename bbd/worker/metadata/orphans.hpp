// Tracks which nodes have a shard's files open, and so decides when an *orphan*, a file that has
// lost its last name, can be erased. A node that has a file open has an *open reference* to it, and
// an orphan stays until it has none.
//
// A file that a rename replaces also *lingers*: it is kept for at least 500 ms, unless its space is
// needed. Another node may have looked its name up and be about to open it, and that must not fail,
// since the name never ceased to exist. The file lingers on until the rename is synced. Otherwise a
// crash could bring it back without its bytes.
#pragma once

#include <map>

#include "bbd/worker/metadata/types.hpp"

namespace cistern::metadata {

/// Each Shard owns one, and does the erasing. Nothing here is journaled.
class Orphans {
 public:
  /// Is called with the files that have lingered long enough, as take_for_review() returns them.
  using Review = std::function<void(const std::vector<InodeId>&)>;
  /// Is called once a minute for each node, with the files that it has had open for a minute or
  /// more. The node may not know of such a reference, if a reply to it was lost.
  using Revalidate = std::function<void(NodeId, std::vector<InodeId>)>;

  Orphans(Clock& clock, Review review, Revalidate revalidate)
      : clock_(clock), review_(std::move(review)), revalidate_(std::move(revalidate)) {}
  Orphans(const Orphans&) = delete;
  Orphans& operator=(const Orphans&) = delete;
  ~Orphans();

  /// True if the inode has no name, is not lingering, and is open on no node.
  [[nodiscard]] bool can_erase(const Attributes& attributes) const;
  /// True if any node has the file open.
  [[nodiscard]] bool is_open(InodeId inode) const;
  /// The nodes other than `node` that have the file open.
  [[nodiscard]] std::vector<NodeId> other_openers(InodeId inode, Requester node) const;

  /// Adds or removes a node's open reference. A node has at most one to a file.
  void set_open_reference(InodeId inode, NodeId node, bool open);
  /// Keeps a file for 500 ms from now, after which it is due for review.
  void start_lingering(InodeId inode);
  /// Drops a node's open references. Returns their files, some of which may now be erasable.
  std::vector<InodeId> forget(NodeId node);
  /// Returns the lingering files that are due by that time, which by default is all of them. Each
  /// goes on lingering until the caller passes it to stop_lingering() or start_lingering().
  std::vector<InodeId> take_for_review(Instant due_by = Instant::max());
  void stop_lingering(InodeId inode) { lingering_.erase(inode); }

 private:
  /// Each of these two starts its timer, unless that is running or has nothing to do.
  void watch_lingering();
  void watch_open_references();

  Clock& clock_;
  Review review_;
  Revalidate revalidate_;
  /// The open references, and when each was last set.
  std::map<std::pair<InodeId, NodeId>, Instant> open_references_;
  /// The lingering files, and when each is due. Instant::max() while it is being reviewed.
  std::map<InodeId, Instant> lingering_;
  TimerId lingering_timer_{};
  TimerId references_timer_{};
};

}  // namespace cistern::metadata
