#include "bbd/worker/store/quota.hpp"

#include <algorithm>
#include <utility>

namespace cistern::store {
namespace {

uint64_t left_of(uint64_t limit, uint64_t used) { return limit - std::min(limit, used); }

}  // namespace

Quota::Quota(uint64_t capacity_bytes, uint32_t replicas)
    : capacity_bytes_(capacity_bytes),
      margin_bytes_(std::max(capacity_bytes / 16, 2 * kMiB)),
      protected_limit_bytes_(capacity_bytes / (1 + replicas)) {}

uint64_t Quota::room(Protection protection) const {
  if (retired_) return 0;
  const uint64_t free = left_of(capacity_bytes_, space().used_bytes + reserved_bytes_);
  if (protection == Protection::kNone) return free;
  const uint64_t mirrored = left_of(protected_.live, striped_.data_bytes) + reserved_bytes_;
  const uint64_t headroom = protection == Protection::kParity ? headroom_in(capacity_bytes_) : 0;
  return std::min(left_of(free, headroom), left_of(protected_limit_bytes_, mirrored));
}

bool Quota::has_ample_room() const {
  return room(Protection::kParity) > protected_limit_bytes_ / 2;
}

uint64_t Quota::room_with_margin() const {
  return left_of(capacity_bytes_ + margin_bytes_, footprint());
}

uint64_t Quota::room_for_recycled_files() const { return left_of(capacity_bytes_, footprint()); }

bool Quota::needs_cleaning() const {
  // Dead bytes in protected segments also fill the replica holders' devices, however much room this
  // member has.
  return protected_.dead > margin_bytes_ / 2 ||
         (unprotected_.dead + protected_.dead > margin_bytes_ / 2 && footprint() > capacity_bytes_);
}

Space Quota::space() const {
  // A promoted replica reports nothing: the member on whose node it runs counts those bytes.
  if (capacity_bytes_ == 0) return {};
  return {capacity_bytes_, unprotected_.live + protected_.live + unwritten_bytes_ + replica_bytes_ +
                               striped_.parity_bytes};
}

uint64_t Quota::footprint() const {
  return unprotected_.live + unprotected_.dead + protected_.live + protected_.dead +
         replica_bytes_ + striped_.parity_bytes;
}

void Quota::release_live(SegmentId segment, uint64_t bytes) {
  peak_bytes_ = peak_bytes();
  live_bytes_of(segment) -= bytes;
}

bool Quota::reserve_replica(NodeId primary, uint64_t bytes) {
  uint64_t& before = replica_bytes_by_primary_[primary];
  // The margin is allowed, since a primary that overwrites or cleans briefly has both the old bytes
  // and the new.
  if (bytes > before && space().used_bytes + (bytes - before) > capacity_bytes_ + margin_bytes_)
    return false;
  peak_bytes_ = peak_bytes();
  replica_bytes_ += bytes - std::exchange(before, bytes);
  return true;
}

void Quota::set_striped(Striped striped) {
  peak_bytes_ = peak_bytes();
  striped_ = striped;
}

}  // namespace cistern::store
