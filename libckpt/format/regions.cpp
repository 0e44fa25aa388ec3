#include "libckpt/format/regions.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "common/base/text.hpp"

namespace cistern::ckpt {
namespace {

Status check_block(const Layout& layout) {
  const Box& block = layout.block;
  if (!layout.is_array()) {
    return block.count.front() >= 0 ? Status(kDone) : fail(EINVAL, "its size is absurd");
  }
  auto bytes = static_cast<int64_t>(layout.element().bytes);
  for (size_t d = 0; d < layout.shape.size(); ++d) {
    if (block.offset[d] < 0 || block.count[d] < 0 || layout.shape[d] < block.offset[d] ||
        block.count[d] > layout.shape[d] - block.offset[d]) {
      return fail(EINVAL,
                  "in dimension {}, {} elements from offset {} do not lie within the array's {}", d,
                  block.count[d], block.offset[d], layout.shape[d]);
    }
    if (__builtin_mul_overflow(bytes, layout.shape[d], &bytes)) {
      return fail(EINVAL, "the array is larger than 8192 PiB");
    }
  }
  return kDone;
}

Result<Box> memory_around(const Layout& layout, const int64_t* extent, const int64_t* start) {
  if (!layout.is_array()) return fail(EINVAL, "only an array has a layout");
  if (extent == nullptr || start == nullptr) return fail(EINVAL, "extent or start is NULL");
  Box memory = layout.block;
  auto bytes = static_cast<int64_t>(layout.element().bytes);
  for (size_t d = 0; d < memory.count.size(); ++d) {
    if (start[d] < 0 || extent[d] < start[d] || memory.count[d] > extent[d] - start[d] ||
        __builtin_mul_overflow(bytes, extent[d], &bytes)) {
      return fail(EINVAL, "in dimension {}, {} elements from {} do not lie within an extent of {}",
                  d, memory.count[d], start[d], extent[d]);
    }
    memory.offset[d] -= start[d];
    memory.count[d] = extent[d];
  }
  return memory;
}

}  // namespace

Result<Layout> layout_of(const SavedRegion& saved, uint32_t rank) {
  const auto* type = std::ranges::find(kElementTypes, saved.type, &ElementType::name);
  if (type == kElementTypes.end()) {
    return fail(ENOTSUP, "{} has the unknown type {}", quote(saved.name), quote(saved.type));
  }
  const Extents zeros(std::max<size_t>(saved.shape.size(), 1));
  Layout layout{
      saved.name, static_cast<uint32_t>(type - kElementTypes.begin()), saved.shape, {zeros, zeros}};
  if (rank < saved.blocks.size())
    layout.block = {saved.blocks[rank].offset, saved.blocks[rank].count};
  if (zeros.size() > kMaxDimensions || layout.block.offset.size() != zeros.size() ||
      layout.block.count.size() != zeros.size() || !check_block(layout)) {
    return fail(EINVAL, "the manifest misdescribes {}", quote(saved.name));
  }
  return layout;
}

std::string describe(std::string_view type, const Extents& shape) {
  return shape.empty() ? std::string(type) : fmt::format("{}[{}]", type, fmt::join(shape, ", "));
}

Status Regions::protect(Region region) {
  const std::string name = region.layout.name;
  if (const Status sound = check_block(region.layout); !sound) return refuse(name, sound.error());
  if (region.data == nullptr && region.layout.bytes() != 0) {
    return refuse(name, fail(EINVAL, "its address is NULL, but it is not empty"));
  }
  const auto before = regions_.find(name);
  if (before == regions_.end() || !before->second) {
    if (const Status named = check_name(name); !named) return refuse(name, named.error());
  } else if (before->second->layout == region.layout) {
    region.memory = before->second->memory;
  }
  regions_[name] = std::move(region);
  return kDone;
}

Error Regions::refuse(const std::string& name, const Error& why) {
  return (regions_[name] = why.within("cannot protect " + quote(name))).error();
}

Status Regions::set_layout(const std::string& name, const int64_t* extent, const int64_t* start) {
  const auto found = regions_.find(name);
  if (found == regions_.end()) return fail(ENOENT, "{} is not protected", quote(name));
  Result<Region>& region = found->second;
  TRY(region);
  if (extent == nullptr && start == nullptr) {
    region->memory.reset();
    return kDone;
  }
  const auto memory = memory_around(region->layout, extent, start);
  if (!memory) return refuse(name, memory.error());
  region->memory = *memory;
  return kDone;
}

Status Regions::unprotect(const std::string& name) {
  if (regions_.erase(name) == 0) return fail(ENOENT, "{} is not protected", quote(name));
  return kDone;
}

Result<std::vector<Region>> Regions::all() const {
  std::vector<Region> regions;
  regions.reserve(regions_.size());
  for (const auto& [name, region] : regions_) {
    if (!region) return region.error();
    regions.push_back(*region);
  }
  if (regions.empty()) return fail(EINVAL, "no memory is registered; call ckpt_protect first");
  return regions;
}

uint64_t Regions::bytes() const {
  uint64_t total = 0;
  for (const auto& [name, region] : regions_) total += region ? region->layout.bytes() : 0;
  return total;
}

}  // namespace cistern::ckpt
