// Segments that a stripe holds as they are.
#include "bbd/worker/store/store.hpp"

namespace cistern::store {

bool Store::is_whole(SegmentId id) const {
  const auto found = segments_.find(id);
  if (found == segments_.end() || open_.contains(id) || appending_.contains(id)) return false;
  return !found->second.is_dead() && found->second.footprint() == found->second.length();
}

Async<> Store::unpin(SegmentId id) {
  const Release waiting{std::move(pins_.extract(id).mapped())};
  co_return co_await release(waiting);
}

bool Store::is_unwanted(SegmentId id) const {
  return !segments_.contains(id) || (has_waiting_releases(id) && once_unpinned(id).is_dead());
}

Segment Store::once_unpinned(SegmentId id) const {
  Segment left = segments_.at(id);
  for (const Extent& extent : pins_.at(id)) left.release(range_of(extent));
  return left;
}

}  // namespace cistern::store
