// Decides when a file that has lost its last name may go: once no node has it open.
//
// A file that a rename replaces also lingers for a moment, unless its space is needed. Another node
// may have looked its name up and be about to open it, and that name never ceased to exist. It
// lingers on until the rename is synced, or a crash could bring it back without its bytes.
#pragma once

#include <map>

#include "bbd/worker/metadata/types.hpp"

namespace cistern::metadata {

class Orphans {
 public:
  /// `review` is shown the files that have lingered long enough.
  using Review = std::function<void(const std::vector<InodeId>&)>;
  /// `revalidate` is shown the files that a node has long held, once a minute.
  using Revalidate = std::function<void(NodeId, std::vector<InodeId>)>;

  Orphans(Clock& clock, Review review, Revalidate revalidate)
      : clock_(clock), review_(std::move(review)), revalidate_(std::move(revalidate)) {}
  Orphans(const Orphans&) = delete;
  Orphans& operator=(const Orphans&) = delete;
  ~Orphans();

  [[nodiscard]] bool may_go(const Attributes& attributes) const;
  /// Whether any node has the file open, and which but `node` have.
  [[nodiscard]] bool is_held(InodeId inode) const;
  [[nodiscard]] std::vector<NodeId> other_holders(InodeId inode, Requester node) const;

  void hold(InodeId inode, NodeId node, bool open);
  void let_linger(InodeId inode);
  /// Returns the files that may be free to go now.
  std::vector<InodeId> forget(NodeId node);
  /// Each of these stays until it is let linger again, or let go.
  std::vector<InodeId> take_for_review(Instant due_by = Instant::max());
  void let_go(InodeId inode) { lingering_.erase(inode); }

 private:
  void watch_lingering();
  void watch_open_references();

  Clock& clock_;
  Review review_;
  Revalidate revalidate_;
  /// Each since when.
  std::map<std::pair<InodeId, NodeId>, Instant> holds_;
  /// Each until when.
  std::map<InodeId, Instant> lingering_;
  TimerId lingering_timer_{};
  TimerId references_timer_{};
};

}  // namespace cistern::metadata
