#include "libckpt/restore_plan.hpp"

#include <algorithm>

#include "common/text.hpp"
#include "libckpt/hdf5_files.hpp"
#include "libckpt/part_reader.hpp"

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
  copies_[rank].push_back({&block, &region, region.layout.block});
  return kDone;
}

/// Blocks come in order of rank, so the lowest rank that saved an element supplies it.
Status RestorePlan::add_array(const SavedRegion& saved, const Region& region) {
  if (region.layout.bytes() == 0) return kDone;
  std::vector<Box> missing{region.layout.block};
  for (const SavedBlock& block : saved.blocks) {
    for (const Box& wanted : std::exchange(missing, {})) {
      const Box part = intersect(wanted, {block.offset, block.count});
      if (part.volume() == 0) {
        missing.push_back(wanted);
        continue;
      }
      copies_[block.rank].push_back({&block, &region, part});
      std::ranges::move(subtract(wanted, part), std::back_inserter(missing));
    }
  }
  if (missing.empty()) return kDone;
  return fail(EINVAL, "no rank saved {}", describe(quote(saved.name), missing.front().offset));
}

Status RestorePlan::carry_out(const std::string& directory) const {
  for (const auto& [rank, copies] : copies_) {
    const auto file = std::ranges::find(manifest_->files, part_name(rank), &ManifestFile::name);
    if (file == manifest_->files.end()) return fail(EIO, "its manifest lacks {}", part_name(rank));
    TRY_LET(reader, PartReader::open(directory, *file));
    for (const Copy& copy : copies) {
      const size_t width = copy.to->layout.element().bytes;
      Status read = kDone;
      for_each_run(copy.part, {copy.from->offset, copy.from->count}, copy.to->layout.block,
                   [&](uint64_t from, uint64_t to, uint64_t length) {
                     read = reader.read(copy.from->file_offset + (from * width),
                                        {copy.to->data + (to * width), length * width});
                     return static_cast<bool>(read);
                   });
      TRY(read);
    }
  }
  return kDone;
}

}  // namespace cistern::ckpt
