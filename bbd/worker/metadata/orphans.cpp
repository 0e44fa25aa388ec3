#include "bbd/worker/metadata/orphans.hpp"

namespace cistern::metadata {

constexpr Duration kLinger = 500ms;
/// Within this time a node has had the reply that gave it an open reference, or has timed out.
constexpr Duration kRevalidateAfter = 60s;

Orphans::~Orphans() {
  clock_.cancel(lingering_timer_);
  clock_.cancel(references_timer_);
}

bool Orphans::can_erase(const Attributes& attributes) const {
  if (attributes.links > 0 || lingering_.contains(attributes.inode)) return false;
  return !is_open(attributes.inode);
}

bool Orphans::is_open(InodeId inode) const {
  const auto reference = open_references_.lower_bound({inode, NodeId{0}});
  return reference != open_references_.end() && reference->first.first == inode;
}

std::vector<NodeId> Orphans::other_openers(InodeId inode, Requester node) const {
  std::vector<NodeId> others;
  for (auto reference = open_references_.lower_bound({inode, NodeId{0}});
       reference != open_references_.end() && reference->first.first == inode; ++reference) {
    if (reference->first.second != node) others.push_back(reference->first.second);
  }
  return others;
}

void Orphans::set_open_reference(InodeId inode, NodeId node, bool open) {
  if (open) {
    open_references_[{inode, node}] = clock_.now();
    watch_open_references();
  } else {
    open_references_.erase({inode, node});
  }
}

void Orphans::start_lingering(InodeId inode) {
  lingering_[inode] = clock_.now() + kLinger;
  watch_lingering();
}

std::vector<InodeId> Orphans::forget(NodeId node) {
  std::vector<InodeId> closed;
  std::erase_if(open_references_, [&](const auto& entry) {
    const auto [inode, opener] = entry.first;
    if (opener == node) closed.push_back(inode);
    return opener == node;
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
  if (open_references_.empty() || references_timer_ != TimerId{}) return;
  references_timer_ = clock_.after(kRevalidateAfter, [this] {
    references_timer_ = {};
    std::map<NodeId, std::vector<InodeId>> old;
    for (const auto& [reference, since] : open_references_) {
      if (clock_.now() - since >= kRevalidateAfter)
        old[reference.second].push_back(reference.first);
    }
    for (auto& [node, inodes] : old) revalidate_(node, std::move(inodes));
    watch_open_references();
  });
}

}  // namespace cistern::metadata
