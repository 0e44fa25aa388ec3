// How a store makes particular extents safe, and finds out which of them it has lost.
#include "bbd/worker/store/store.hpp"

namespace cistern::store {
namespace {

/// Adds the gaps that `kept`, which is in order, leaves in an extent.
void note_gaps(uint32_t index, const Extent& extent, std::span<const Extent> kept,
               std::vector<Loss>& losses) {
  uint64_t at = extent.offset;
  const auto note_up_to = [&](uint64_t end) {
    if (at < end) losses.push_back({index, {extent.segment, at, end - at}});
  };
  for (const Extent& part : kept) {
    note_up_to(part.offset);
    at = range_of(part).end;
  }
  note_up_to(range_of(extent).end);
}

void note_overlaps(const Extent& bad, std::span<const Extent> extents, std::vector<Loss>& losses) {
  for (uint32_t index = 0; index < extents.size(); ++index) {
    const uint64_t begin = std::max(bad.offset, extents[index].offset);
    const uint64_t end = std::min(range_of(bad).end, range_of(extents[index]).end);
    if (extents[index].segment == bad.segment && begin < end)
      losses.push_back({index, {bad.segment, begin, end - begin}});
  }
}

}  // namespace

Async<std::vector<Loss>> Store::make_durable(std::span<const Extent> extents,
                                             const std::function<bool(SegmentId)>& may_be_torn) {
  std::vector<Loss> losses;
  bool unsynced = false;
  Sync request{.protect = false};
  for (uint32_t index = 0; index < extents.size(); ++index) {
    const Extent& extent = extents[index];
    const bool doubtful = may_be_torn(extent.segment);
    std::vector<Extent> kept = live_parts(extent);
    if (doubtful) kept = co_await readable_parts(extent);
    note_gaps(index, extent, kept, losses);
    const auto found = segments_.find(extent.segment);
    if (found == segments_.end()) continue;
    unsynced = unsynced || doubtful || found->second.synced().length < range_of(extent).end;
    request.protect = request.protect || is_protected(extent.segment);
  }
  if (unsynced) CO_TRY(co_await sync(request));
  CO_TRY(co_await journal_.sync());  // Another sync may have set its marks only just now.
  for (const Extent& bad : damaged()) note_overlaps(bad, extents, losses);
  co_return losses;
}

std::vector<Extent> Store::live_parts(const Extent& extent) const {
  std::vector<Extent> parts;
  const auto found = segments_.find(extent.segment);
  if (found == segments_.end()) return parts;
  const std::vector<Range> live = has_waiting_releases(extent.segment)
                                      ? once_unpinned(extent.segment).live_within(range_of(extent))
                                      : found->second.live_within(range_of(extent));
  for (const Range range : live) parts.push_back({extent.segment, range.begin, range.size()});
  return parts;
}

Task<std::vector<Extent>> Store::readable_parts(const Extent& extent) {
  std::vector<Extent> parts;
  Bytes bytes(kBlockBytes);
  const std::vector<Extent> live = live_parts(extent);
  for (const Extent& run : live) {
    const std::vector<Extent> blocks = cut_up(run.segment, range_of(run), kBlockBytes);
    for (const Extent& block : blocks) {
      const ExtentRead wanted{block, ByteSpan(bytes).first(block.length)};
      Status read = co_await read_stored(wanted);
      if (!read && guardian_ != nullptr && is_protected(block.segment))
        read = co_await guardian_->repair(block);
      if (read) parts.push_back(block);
    }
  }
  co_return parts;
}

}  // namespace cistern::store
