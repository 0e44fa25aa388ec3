#include "bbd/worker/metadata/rollback.hpp"

#include <algorithm>

namespace cistern::metadata {
namespace {

std::vector<Mapping> within(const ExtentMap& extents, uint64_t begin, uint64_t end) {
  return extents.locate(begin, end, SIZE_MAX).mappings;
}

}  // namespace

std::vector<Mapping> stored_within(const Inode& file, uint64_t begin, uint64_t end) {
  std::vector<Mapping> mappings = within(file.extents, begin, end);
  std::erase_if(mappings, [](const Mapping& one) {
    return is_unstaged(one) || store::is_unwritten(one.extent.segment);
  });
  return mappings;
}

Rollback::Rollback(std::span<const Undo> undos) {
  for (const Undo& undo : undos) {
    for (const Mapping& mapping : undo.replaced) {
      for (const Mapping& part : old_.fit_into_holes(mapping, superseded_))
        old_.put(part, superseded_);
    }
    if (!old_size_) old_size_ = undo.old_size;
    if (undo.old_size) tail_ = std::min(tail_, undo.tail);
    if (undo.source) source_ = undo.source;
  }
}

std::vector<Mapping> Rollback::from_source(std::span<const Mapping> mappings) const {
  std::vector<Mapping> parts;
  const uint64_t end = source_ ? std::min(tail_, source_->size) : 0;
  Garbage touched;
  for (const Mapping& mapping : mappings) {
    if (mapping.offset >= end) continue;
    const Mapping below = clip(mapping, mapping.offset, std::min(mapping.end(), end));
    std::ranges::copy(old_.fit_into_holes(below, touched), std::back_inserter(parts));
  }
  return parts;
}

bool Rollback::needs_source() const {
  return std::ranges::any_of(within(old_, 0, UINT64_MAX),
                             [](const Mapping& one) { return is_unstaged(one); });
}

std::vector<Mapping> Rollback::changed(const Inode& file) const {
  if (source_) return stored_within(file, 0, UINT64_MAX);
  std::vector<Mapping> mappings;
  for (const Mapping& old : within(old_, 0, tail_))
    std::ranges::copy(stored_within(file, old.offset, old.end()), std::back_inserter(mappings));
  std::ranges::copy(stored_within(file, tail_, UINT64_MAX), std::back_inserter(mappings));
  return mappings;
}

void Rollback::restore_tail(InodeId file, uint64_t& size, Changes& changes) {
  size = std::exchange(old_size_, {}).value_or(size);
  changes.emplace_back(EraseExtents{file, tail_, UINT64_MAX});
  old_.erase(size, UINT64_MAX, superseded_);
  const Mapping all{tail_, {.length = UINT64_MAX - tail_}};
  restore(file, all, changes);
}

void Rollback::restore(InodeId file, const Mapping& lost, Changes& changes) {
  for (const Mapping& old : within(old_, lost.offset, lost.end()))
    changes.emplace_back(PutExtent{file, old});
  Garbage in_use_again;
  old_.erase(lost.offset, lost.end(), in_use_again);
}

Undo Rollback::remaining_undo() const {
  return {within(old_, 0, UINT64_MAX), old_size_, tail_, source_};
}

}  // namespace cistern::metadata
