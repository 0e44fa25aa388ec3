// Chooses the segment that an append goes into.
//
// Small appends are packed into *open* segments. A segment takes one append at a time, so several
// are open while several appends run. A large append gets a new segment of its own.
//
// Appends of many whole blocks are kept apart from the others, so that they start at block
// boundaries. They can then go to the device from where they are, and be read straight into place.
#pragma once

#include <algorithm>
#include <map>
#include <set>

#include "common/base/ids.hpp"

namespace cistern::store {

/// A Store owns one. Its state is not journaled: after a restart, no segment is open.
class Allocator {
 public:
  explicit Allocator(NodeId self) : self_(self) {}

  /// Call it before any id is issued, with the epoch in which this process joined. Ids contain that
  /// epoch, so they differ from those of every earlier process.
  void begin_incarnation(Epoch since) { next_serial_ = first_serial(since); }

  /// Issues the id of a segment that is not open. `flags` are set in its serial number.
  SegmentId new_segment(Protection protection, uint64_t flags = 0) {
    return issue_id<SegmentId>(self_, next_serial_++ | flags, protection);
  }

  /// Returns an open segment, new if all others are busy. It is the caller's until end_append().
  SegmentId begin_append(Protection protection, bool whole_blocks) {
    const auto idle = std::ranges::find_if(open_, [&](const auto& one) {
      return protection_of(one.first) == protection && one.second == whole_blocks &&
             !appending_.contains(one.first);
    });
    const SegmentId id = idle == open_.end() ? new_segment(protection) : idle->first;
    open_.emplace(id, whole_blocks);
    appending_.insert(id);
    return id;
  }
  void end_append(SegmentId id) { appending_.erase(id); }

  /// The segment gets no further append. One that is under way still completes.
  void close(SegmentId id) { open_.erase(id); }

  [[nodiscard]] bool is_open(SegmentId id) const { return open_.contains(id); }
  [[nodiscard]] bool is_appending(SegmentId id) const { return appending_.contains(id); }

 private:
  NodeId self_;
  uint64_t next_serial_ = 0;
  /// The open segments, and whether each is for whole blocks.
  std::map<SegmentId, bool> open_;
  std::set<SegmentId> appending_;
};

}  // namespace cistern::store
