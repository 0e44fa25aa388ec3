#include "bbd/meta/extent_map.hpp"

#include <algorithm>

namespace cistern::meta {
namespace {

Mapping clip(uint64_t offset, const store::Extent& extent, uint64_t begin, uint64_t end) {
  const uint64_t from = std::max(offset, begin);
  return {from, extent.slice(from - offset, std::min(offset + extent.length, end) - from)};
}

}  // namespace

void ExtentMap::put(const Mapping& mapping, Garbage& garbage) {
  const store::Extent& extent = mapping.extent;
  erase(mapping.offset, mapping.offset + extent.length, garbage);
  stored_bytes_ += extent.length;
  if (const auto after = extents_.lower_bound(mapping.offset); after != extents_.begin()) {
    auto& [offset, before] = *std::prev(after);
    if (offset + before.length == mapping.offset && before.segment == extent.segment &&
        before.offset + before.length == extent.offset) {
      before.length += extent.length;
      return;
    }
  }
  extents_.emplace(mapping.offset, extent);
}

void ExtentMap::erase(uint64_t begin, uint64_t end, Garbage& garbage) {
  for (auto next = first_reaching(begin); next != extents_.end() && next->first < end;) {
    const auto [offset, extent] = *next;
    next = extents_.erase(next);
    if (offset < begin) extents_.emplace(offset, clip(offset, extent, offset, begin).extent);
    if (offset + extent.length > end) {
      extents_.emplace(end, clip(offset, extent, end, UINT64_MAX).extent);
    }
    garbage.push_back(clip(offset, extent, begin, end).extent);
    stored_bytes_ -= garbage.back().length;
  }
}

Located ExtentMap::locate(uint64_t begin, uint64_t end, size_t limit) const {
  Located located{.end = std::max(begin, end)};
  if (begin >= end) return located;
  for (auto next = first_reaching(begin); next != extents_.end() && next->first < end; ++next) {
    if (located.mappings.size() == limit) {
      located.end = next->first;
      break;
    }
    located.mappings.push_back(clip(next->first, next->second, begin, end));
  }
  return located;
}

ExtentMap::Extents::const_iterator ExtentMap::first_reaching(uint64_t offset) const {
  const auto after = extents_.upper_bound(offset);
  if (after == extents_.begin()) return after;
  const auto before = std::prev(after);
  return before->first + before->second.length > offset ? before : after;
}

}  // namespace cistern::meta
