#include "libckpt/restore/restore_plan.hpp"

#include <algorithm>

#include "common/base/text.hpp"
#include "libckpt/format/hdf5_files.hpp"

namespace cistern::ckpt {

Result<RestorePlan> RestorePlan::make(const Manifest& manifest, std::span<const Region> regions,
                                      uint32_t rank, uint32_t rank_count) {
  std::map<std::string_view, const SavedRegion*> by_name;
  for (const SavedRegion& saved : manifest.regions) by_name[saved.name] = &saved;

  RestorePlan plan(manifest);
  for (const Region& region : regions) {
    const Layout& layout = region.layout;
    const SavedRegion* saved = by_name[layout.name];
    if (saved == nullptr) return fail(EINVAL, "it holds no region {}", quote(layout.name));
    if (saved->type != layout.element().name || saved->shape != layout.shape) {
      return fail(EINVAL, "{} was saved as {}, but is protected as {}", quote(layout.name),
                  describe(saved->type, saved->shape),
                  describe(layout.element().name, layout.shape));
    }
    const size_t dimensions = layout.block.count.size();
    if (std::ranges::any_of(saved->blocks, [&](const SavedBlock& block) {
          return block.offset.size() != dimensions || block.count.size() != dimensions;
        })) {
      return fail(EINVAL, "its manifest misdescribes {}", quote(layout.name));
    }
    TRY(layout.is_array() ? plan.add_array(*saved, region)
                          : plan.add_own_bytes(*saved, region, rank, rank_count));
  }
  // Read each part in file order, so that no chunk is read twice.
  for (auto& [box, copies] : plan.copies_) {
    std::ranges::stable_sort(copies, {}, [](const Copy& copy) { return copy.from->file_offset; });
  }
  return plan;
}

Status RestorePlan::add_own_bytes(const SavedRegion& saved, const Region& region, uint32_t rank,
                                  uint32_t rank_count) {
  if (saved.blocks.size() != rank_count) {
    return fail(EINVAL,
                "{} holds the own bytes of {} ranks, and there are {} now; only arrays can "
                "be restored on another number",
                quote(saved.name), saved.blocks.size(), rank_count);
  }
  const SavedBlock& block = saved.blocks[rank];
  if (block.count != region.layout.block.count) {
    return fail(EINVAL, "{} was saved with {} bytes, but is protected with {}", quote(saved.name),
                block.count.front(), region.layout.bytes());
  }
  if (region.layout.bytes() != 0) copies_[rank].push_back({&block, &region, region.layout.block});
  return kDone;
}

/// Blocks come in order of rank, so the lowest rank that saved an element supplies it.
Status RestorePlan::add_array(const SavedRegion& saved, const Region& region) {
  if (region.layout.bytes() == 0) return kDone;
  std::vector<Box> missing{region.layout.block};
  for (const SavedBlock& block : saved.blocks) {
    for (Box& box : take_out(missing, {block.offset, block.count})) {
      copies_[block.rank].push_back({&block, &region, std::move(box)});
    }
  }
  if (missing.empty()) return kDone;
  return fail(EINVAL, "no rank saved {}", describe(quote(saved.name), missing.front().offset));
}

Status RestorePlan::carry_out(const std::string& directory,
                              const SegmentOpener& open_segment) const {
  for (const auto& [rank, copies] : copies_) {
    TRY_LET(file, find_file(*manifest_, part_name(rank)));
    TRY_LET(reader, PartReader::open(directory, *file, open_segment));
    for (const Copy& copy : copies) {
      const Region& region = *copy.to;
      const size_t width = region.layout.element().bytes;
      const Box saved{copy.from->offset, copy.from->count};
      Runs runs(copy.box, saved, region.memory ? *region.memory : region.layout.block);
      do {
        TRY(reader.read(copy.from->file_offset + (runs.from() * width),
                        {region.data + (runs.to() * width), runs.length() * width}));
      } while (runs.next());
    }
  }
  return kDone;
}

}  // namespace cistern::ckpt
