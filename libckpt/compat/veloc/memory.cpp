#include "libckpt/compat/veloc/memory.hpp"

#include <veloc/defs.h>

#include <algorithm>

#include "libckpt/format/hdf5_files.hpp"

namespace cistern::ckpt::compat::veloc {
namespace {

constexpr const char* kIdsName = "ids";

std::string slot_name(size_t slot) { return fmt::format("region{}", slot); }

/// Errors are not returned here. Regions records them, and the save then fails on all ranks.
void protect_bytes(Regions& regions, const std::string& name, const Result<ByteSpan>& bytes) {
  if (!bytes) {
    regions.refuse(name, bytes.error());
    return;
  }
  std::ignore = regions.protect(
      {{.name = name, .block = {{0}, {static_cast<int64_t>(bytes->size())}}}, bytes->data()});
}

Result<SavedMemory::Range> range_of(const Manifest& manifest, const std::string& name,
                                    uint32_t rank) {
  const auto saved = std::ranges::lower_bound(manifest.regions, name, {}, &SavedRegion::name);
  if (saved == manifest.regions.end() || saved->name != name || rank >= saved->blocks.size())
    return fail(EINVAL, "version {} was not saved through VELOC's API", manifest.version);
  TRY_LET(layout, layout_of(*saved, rank));
  return SavedMemory::Range{saved->blocks[rank].file_offset, layout.bytes()};
}

}  // namespace

Result<Selection> Selection::read(int mode, const int* ids, int count) {
  if (mode == VELOC_CKPT_ALL) return Selection{};
  if (mode != VELOC_CKPT_SOME && mode != VELOC_CKPT_REST)
    return fail(EINVAL, "{} is no mode; use the constant for ALL, SOME or REST", mode);
  if (count < 0 || (count > 0 && ids == nullptr))
    return fail(EINVAL, "the ids are NULL, or their count is negative");
  return Selection{{ids, ids + count}, mode == VELOC_CKPT_REST};
}

void Slots::fill(Regions& regions, const Memory& memory, size_t count) {
  ids_.clear();
  for (const auto& [id, bytes] : memory) {
    protect_bytes(regions, slot_name(ids_.size()), bytes);
    ids_.push_back(id);
  }
  protect_bytes(regions, kIdsName, ByteSpan(std::as_writable_bytes(std::span(ids_))));
  for (size_t slot = ids_.size(); slot < count; ++slot)
    protect_bytes(regions, slot_name(slot), ByteSpan());
  for (size_t slot = count; slot < count_; ++slot) std::ignore = regions.unprotect(slot_name(slot));
  count_ = count;
}

Result<SavedMemory> SavedMemory::open(const Checkpoint& checkpoint, Candidate version,
                                      uint32_t rank) {
  const auto kept = std::make_shared<Candidate>(std::move(version));
  TRY_LET(opened, checkpoint.reader_of(*kept, part_name(rank)));
  const auto reader = std::make_shared<PartReader>(std::move(opened));
  SavedMemory saved{{},
                    [kept, reader](uint64_t at, ByteSpan into) { return reader->read(at, into); }};

  TRY_LET(list, range_of(kept->manifest, kIdsName, rank));
  std::vector<int> ids(list.size / sizeof(int));
  TRY(saved.read(list.offset, std::as_writable_bytes(std::span(ids))));
  for (size_t slot = 0; slot < ids.size(); ++slot) {
    TRY_LET(range, range_of(kept->manifest, slot_name(slot), rank));
    saved.ranges[ids[slot]] = range;
  }
  return saved;
}

Status SavedMemory::recover(const Selection& selection, const Memory& memory) const {
  std::vector<std::pair<uint64_t, ByteSpan>> reads;
  for (const auto& [id, range] : ranges) {
    if (!selection.has(id)) continue;
    const auto region = memory.find(id);
    if (region == memory.end())
      return fail(EINVAL, "region {} was saved, and is not protected; protect it first", id);
    TRY(region->second);
    if (region->second->size() < range.size) {
      return fail(EINVAL, "region {} was saved with {} bytes, and is protected with only {}", id,
                  range.size, region->second->size());
    }
    if (range.size != 0) reads.emplace_back(range.offset, region->second->first(range.size));
  }
  for (const auto& [offset, into] : reads) TRY(read(offset, into));
  return kDone;
}

}  // namespace cistern::ckpt::compat::veloc
