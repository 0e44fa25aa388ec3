#include "libckpt/save/part_image.hpp"

#include <algorithm>
#include <cstring>

#include "libckpt/format/hdf5_files.hpp"

namespace cistern::ckpt {
namespace {

/// Copies the bytes of a region's block from `offset`, as if it had no ghost cells.
void pack(const Region& region, uint64_t offset, ByteSpan into) {
  if (!region.memory) {
    std::memcpy(into.data(), region.data + offset, into.size());
    return;
  }
  const size_t width = region.layout.element().bytes;
  Runs runs(region.layout.block, *region.memory, region.layout.block);
  const uint64_t run_bytes = runs.length() * width;
  runs.seek(offset / run_bytes);
  for (uint64_t skip = offset % run_bytes; !into.empty(); skip = 0, runs.next()) {
    const size_t length = std::min(into.size(), run_bytes - skip);
    std::memcpy(into.data(), region.data + (runs.from() * width) + skip, length);
    into = into.subspan(length);
  }
}

}  // namespace

Result<bool> PartImage::lay_out(std::span<const Region> regions) {
  if (std::ranges::equal(regions, layouts_, {}, &Region::layout)) return false;
  *this = {};
  std::vector<Layout> layouts;
  for (const Region& region : regions) layouts.push_back(region.layout);
  TRY_LET(skeleton, make_skeleton(layouts));

  std::map<uint64_t, size_t> in_file_order;
  for (size_t i = 0; i < layouts.size(); ++i) {
    if (layouts[i].bytes() != 0) in_file_order[skeleton.offsets[i]] = i;
  }
  for (const auto& [offset, index] : in_file_order) {
    TRY(add_frame(skeleton.file.get(), offset));
    size_ += layouts[index].bytes();
    sections_.push_back({size_, layouts[index].bytes(), index});
  }
  TRY(add_frame(skeleton.file.get(), skeleton.size));
  offsets_ = std::move(skeleton.offsets);
  layouts_ = std::move(layouts);
  return true;
}

Status PartImage::add_frame(int skeleton, uint64_t end) {
  invariant(size_ <= end, "datasets lie apart, in their file");
  if (size_ == end) return kDone;
  const size_t at = frame_.size();
  frame_.resize(at + (end - size_));
  TRY(read_at(skeleton, size_, ByteSpan(frame_).subspan(at)));
  sections_.push_back({end, end - size_, std::nullopt, at});
  size_ = end;
  return kDone;
}

void PartImage::copy(std::span<const Region> regions, uint64_t offset, ByteSpan into) const {
  for (auto next = std::ranges::upper_bound(sections_, offset, {}, &Section::end); !into.empty();
       ++next) {
    const Section& section = *next;
    const uint64_t skip = offset - (section.end - section.length);
    const ByteSpan target = into.first(std::min(into.size(), section.length - skip));
    if (section.region) {
      pack(regions[*section.region], skip, target);
    } else {
      std::memcpy(target.data(), &frame_[section.frame_offset + skip], target.size());
    }
    offset += target.size();
    into = into.subspan(target.size());
  }
}

}  // namespace cistern::ckpt
