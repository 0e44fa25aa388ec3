#include "bbd/worker/metadata/extent_map.hpp"

#include <algorithm>

namespace cistern::metadata {

Mapping clip(const Mapping& mapping, uint64_t begin, uint64_t end) {
  const uint64_t from = std::max(mapping.offset, begin);
  return {from, mapping.extent.slice(from - mapping.offset, std::min(mapping.end(), end) - from)};
}

bool extend(Mapping& mapping, const Mapping& next) {
  store::Extent& extent = mapping.extent;
  if (mapping.end() != next.offset || extent.segment != next.extent.segment ||
      extent.offset + extent.length != next.extent.offset) {
    return false;
  }
  extent.length += next.extent.length;
  return true;
}

std::vector<store::Extent> take_front(std::span<store::Extent>& extents, uint64_t length) {
  std::vector<store::Extent> taken;
  while (length > 0) {
    store::Extent& next = extents.front();
    const uint64_t count = std::min(length, next.length);
    taken.push_back(next.slice(0, count));
    next = next.slice(count, next.length - count);
    if (next.length == 0) extents = extents.subspan(1);
    length -= count;
  }
  return taken;
}

void ExtentMap::put(const Mapping& mapping, Garbage& garbage) {
  if (size() == 0) {
    only_ = mapping;
    return;
  }
  if (!many_ && extend(only_, mapping)) return;
  Many& many = unpack();
  many.erase(mapping.offset, mapping.end(), garbage);
  many.bytes += mapping.extent.length;
  const auto after = many.extents.lower_bound(mapping.offset);
  Mapping joined;
  if (after != many.extents.begin()) joined = {std::prev(after)->first, std::prev(after)->second};
  if (joined.extent.length == 0 || !extend(joined, mapping)) joined = mapping;
  many.extents.insert_or_assign(after, joined.offset, joined.extent);
  pack();
}

void ExtentMap::erase(uint64_t begin, uint64_t end, Garbage& garbage) {
  if (size() == 0 || begin >= end) return;
  unpack().erase(begin, end, garbage);
  pack();
}

void ExtentMap::visit(uint64_t begin, uint64_t end,
                      const std::function<bool(const Mapping&)>& visitor) const {
  if (begin >= end) return;
  if (!many_) {
    if (size() == 1 && only_.offset < end && only_.end() > begin) visitor(clip(only_, begin, end));
    return;
  }
  for (auto next = many_->first_reaching(begin); next != many_->extents.end() && next->first < end;
       ++next) {
    if (!visitor(clip({next->first, next->second}, begin, end))) return;
  }
}

Located ExtentMap::locate(uint64_t begin, uint64_t end, size_t limit) const {
  Located located{.end = std::max(begin, end)};
  visit(begin, end, [&](const Mapping& mapping) {
    if (located.mappings.size() == limit) {
      located.end = mapping.offset;
      return false;
    }
    located.mappings.push_back(mapping);
    return true;
  });
  return located;
}

std::vector<Mapping> ExtentMap::fit_into_holes(const Mapping& mapping, Garbage& rest) const {
  std::vector<Mapping> parts;
  uint64_t at = mapping.offset;
  visit(mapping.offset, mapping.end(), [&](const Mapping& taken) {
    if (at < taken.offset) parts.push_back(clip(mapping, at, taken.offset));
    rest.push_back(clip(mapping, taken.offset, taken.end()).extent);
    at = taken.end();
    return true;
  });
  if (at < mapping.end()) parts.push_back(clip(mapping, at, mapping.end()));
  return parts;
}

size_t ExtentMap::size() const {
  if (many_) return many_->extents.size();
  return only_.extent.length == 0 ? 0 : 1;
}

ExtentMap::Many& ExtentMap::unpack() {
  if (!many_) {
    many_ = std::make_unique<Many>(Many{{{only_.offset, only_.extent}}, only_.extent.length});
    only_ = {};
  }
  return *many_;
}

void ExtentMap::pack() {
  if (many_->extents.size() > 1) return;
  for (const auto& [offset, extent] : many_->extents) only_ = {offset, extent};
  many_.reset();
}

auto ExtentMap::Many::first_reaching(uint64_t offset) const -> decltype(extents)::const_iterator {
  const auto after = extents.upper_bound(offset);
  if (after == extents.begin()) return after;
  const auto before = std::prev(after);
  return before->first + before->second.length > offset ? before : after;
}

void ExtentMap::Many::erase(uint64_t begin, uint64_t end, Garbage& garbage) {
  for (auto next = first_reaching(begin); next != extents.end() && next->first < end;) {
    const Mapping was{next->first, next->second};
    next = extents.erase(next);
    if (was.offset < begin) extents.emplace(was.offset, clip(was, 0, begin).extent);
    if (was.end() > end) extents.emplace(end, clip(was, end, UINT64_MAX).extent);
    garbage.push_back(clip(was, begin, end).extent);
    bytes -= garbage.back().length;
  }
}

}  // namespace cistern::metadata
