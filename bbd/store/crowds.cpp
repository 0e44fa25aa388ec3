#include "bbd/store/crowds.hpp"

namespace cistern::store {
namespace {

constexpr size_t kMaxCrowds = 4096;
constexpr size_t kServedReaders = 2;
constexpr uint32_t kChildren = 2;
/// A reader of the middle of a piece fetches all of it, if that is at most so many times as much.
constexpr uint64_t kMaxSurplus = 4;
/// A keeper that reads on soon lets go of a piece, so one that came earlier than this is a last
/// resort.
constexpr Duration kCompany = 100ms;

}  // namespace

std::optional<Referral> Crowds::refer(NodeId reader, std::span<const Extent> extents) {
  for (const Extent& wanted : extents) {
    if (wanted.length < kLeastSharedBytes) continue;
    Crowd& crowd = crowd_at(wanted);
    if (crowd.served.size() < kServedReaders) crowd.served.insert(reader);
    const Extent& piece = crowd.piece;
    const bool fits = piece.offset == wanted.offset || piece.length <= kMaxSurplus * wanted.length;
    if (&wanted == extents.data() && fits && !crowd.served.contains(reader))
      return Referral{piece, adopt(crowd, reader)};
  }
  return std::nullopt;
}

Crowds::Crowd& Crowds::crowd_at(const Extent& wanted) {
  const Instant now = clock_.now();
  const auto after = crowds_.upper_bound(key_of(wanted));
  if (after != crowds_.begin() && has_start_of(std::prev(after)->second.piece, wanted)) {
    Crowd& crowd = std::prev(after)->second;
    if (now - std::exchange(crowd.last_read, now) > kKeepingTerm) crowd = {crowd.piece, now};
    return crowd;
  }
  if (order_.size() == kMaxCrowds) {
    crowds_.erase(order_.front());
    order_.pop_front();
  }
  order_.push_back(key_of(wanted));
  return crowds_[key_of(wanted)] = {wanted, now};
}

/// Readers that come together fill a tree level by level, and stragglers follow one another.
NodeId Crowds::adopt(Crowd& crowd, NodeId reader) {
  const Instant now = clock_.now();
  std::deque<Keeper>& keepers = crowd.keepers;
  while (!keepers.empty() && (keepers.front().node == reader ||
                              (keepers.size() > 1 && now - keepers.front().since > kCompany))) {
    keepers.pop_front();
  }
  const NodeId parent = keepers.empty() ? holder_ : keepers.front().node;
  if (!keepers.empty() && ++keepers.front().children == kChildren) keepers.pop_front();
  keepers.push_back({reader, now});
  return parent;
}

}  // namespace cistern::store
