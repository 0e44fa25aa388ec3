#include "bbd/worker/metadata/orphans.hpp"

namespace cistern::metadata {

constexpr Duration kLinger = 500ms;
/// By then a node has heard the reply that gave it a hold, or has given up on that.
constexpr Duration kTrust = 60s;

Orphans::~Orphans() {
  clock_.cancel(lingering_timer_);
  clock_.cancel(references_timer_);
}

bool Orphans::may_go(const Attributes& attributes) const {
  if (attributes.links > 0 || lingering_.contains(attributes.inode)) return false;
  return !is_held(attributes.inode);
}

bool Orphans::is_held(InodeId inode) const {
  const auto hold = holds_.lower_bound({inode, NodeId{0}});
  return hold != holds_.end() && hold->first.first == inode;
}

std::vector<NodeId> Orphans::other_holders(InodeId inode, Requester node) const {
  std::vector<NodeId> others;
  for (auto hold = holds_.lower_bound({inode, NodeId{0}});
       hold != holds_.end() && hold->first.first == inode; ++hold) {
    if (hold->first.second != node) others.push_back(hold->first.second);
  }
  return others;
}

void Orphans::hold(InodeId inode, NodeId node, bool open) {
  if (open) {
    holds_[{inode, node}] = clock_.now();
    watch_open_references();
  } else {
    holds_.erase({inode, node});
  }
}

void Orphans::let_linger(InodeId inode) {
  lingering_[inode] = clock_.now() + kLinger;
  watch_lingering();
}

std::vector<InodeId> Orphans::forget(NodeId node) {
  std::vector<InodeId> closed;
  std::erase_if(holds_, [&](const auto& entry) {
    const auto [inode, holder] = entry.first;
    if (holder == node) closed.push_back(inode);
    return holder == node;
  });
  return closed;
}

std::vector<InodeId> Orphans::take_for_review(Instant due_by) {
  std::vector<InodeId> due;
  for (auto& [inode, until] : lingering_) {
    if (until > due_by) continue;
    due.push_back(inode);
    until = Instant::max();
  }
  return due;
}

void Orphans::watch_lingering() {
  if (lingering_.empty() || lingering_timer_ != TimerId{}) return;
  lingering_timer_ = clock_.after(kLinger, [this] {
    lingering_timer_ = {};
    review_(take_for_review(clock_.now()));
    watch_lingering();
  });
}

void Orphans::watch_open_references() {
  if (holds_.empty() || references_timer_ != TimerId{}) return;
  references_timer_ = clock_.after(kTrust, [this] {
    references_timer_ = {};
    std::map<NodeId, std::vector<InodeId>> old;
    for (const auto& [hold, since] : holds_) {
      if (clock_.now() - since >= kTrust) old[hold.second].push_back(hold.first);
    }
    for (auto& [node, inodes] : old) revalidate_(node, std::move(inodes));
    watch_open_references();
  });
}

}  // namespace cistern::metadata
