// The segments that must not change because a stripe's parity was computed from them.
//
// A release from a pinned segment is deferred until the segment is unpinned.
#pragma once

#include "bbd/worker/store/index.hpp"

namespace cistern::store {

/// A Store owns one. It is not journaled: the stripes pin their segments again after a restart, and
/// the sweeper finds the releases that were forgotten.
class PinTable {
 public:
  void pin(SegmentId id) { deferred_[id]; }
  /// Returns the releases that were deferred, for the caller to apply. The segment must be pinned.
  std::vector<Extent> unpin(SegmentId id) { return std::move(deferred_.extract(id).mapped()); }
  [[nodiscard]] bool is_pinned(SegmentId id) const { return deferred_.contains(id); }

  /// The extent's segment must be pinned.
  void defer_release(const Extent& extent) { deferred_.at(extent.segment).push_back(extent); }
  [[nodiscard]] bool has_deferred_releases(SegmentId id) const {
    return is_pinned(id) && !deferred_.at(id).empty();
  }
  /// Returns a pinned segment as it will be once its deferred releases apply.
  [[nodiscard]] Segment after_releases(SegmentId id, Segment segment) const {
    for (const Extent& extent : deferred_.at(id)) segment.release(range_of(extent));
    return segment;
  }

 private:
  std::map<SegmentId, std::vector<Extent>> deferred_;
};

}  // namespace cistern::store
