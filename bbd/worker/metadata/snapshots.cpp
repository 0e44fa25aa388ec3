#include "bbd/worker/metadata/snapshots.hpp"

namespace cistern::metadata {

void Snapshots::take(SnapshotId id, const Inode& file) {
  Inode& copy = files_[id];
  copy.attributes = file.attributes;
  Garbage none;
  file.extents.visit(0, UINT64_MAX, [&](const Mapping& mapping) {
    copy.extents.put(mapping, none);
    return true;
  });
  copy.extents.visit(0, UINT64_MAX, [&](const Mapping& mapping) {
    runs_.insert(run_of(mapping.extent));
    return true;
  });
}

Result<const Inode*> Snapshots::find(SnapshotId id) const {
  const auto found = files_.find(id);
  if (found == files_.end()) return fail(ESTALE, "it has been given up for a newer version");
  return &found->second;
}

void Snapshots::withhold(Garbage& garbage) {
  if (runs_.empty()) return;
  std::erase_if(garbage, [this](const store::Extent& extent) {
    if (!is_read(extent)) return false;
    withheld_.push_back(extent);
    return true;
  });
}

Garbage Snapshots::drop(std::span<const SnapshotId> ids) {
  for (const SnapshotId id : ids) {
    const auto entry = files_.extract(id);
    if (entry.empty()) continue;
    entry.mapped().extents.visit(0, UINT64_MAX, [&](const Mapping& mapping) {
      runs_.erase(runs_.find(run_of(mapping.extent)));
      return true;
    });
  }
  return std::exchange(withheld_, {});
}

Garbage Snapshots::drop_all() {
  files_.clear();
  runs_.clear();
  return std::exchange(withheld_, {});
}

bool Snapshots::is_read(const store::Extent& extent) const {
  for (auto next = runs_.lower_bound({extent.segment, extent.offset + 1, 0});
       next != runs_.end() && std::get<0>(*next) == extent.segment; ++next) {
    if (std::get<2>(*next) < extent.offset + extent.length) return true;
  }
  return false;
}

}  // namespace cistern::metadata
