#include "bbd/worker/store/store.hpp"

#include <algorithm>

namespace cistern::store {
namespace {

constexpr uint64_t kSegmentBytes = 64 * kMiB;
constexpr uint64_t kWriteBehindBytes = 4 * kMiB;

/// How far a segment's file may be allocated past its end. From a capacity of 256 MiB on, a packed
/// segment is no longer than this, so that a stream's can take a whole recycled file.
uint64_t max_bytes_ahead(const Quota& quota) { return quota.capacity_bytes() / 64; }

bool crosses_write_behind_boundary(const Extent& extent) {
  return range_of(extent).end / kWriteBehindBytes > extent.offset / kWriteBehindBytes;
}

}  // namespace

Store::Store(const Device& device, NodeId self, Quota quota)
    : device_(device),
      quota_(std::move(quota)),
      allocator_(self),
      packed_segment_bytes_(
          std::clamp(round_down(max_bytes_ahead(quota_)), 4 * kMiB, kSegmentBytes)),
      appenders_(device.clock, 2 + (2 * device.pool.cores())),
      sync_lock_(device.clock, 1) {}

Status Store::recover(RecoveryMode recovery_mode) {
  TRY(index_.recover(recovery_mode, files_));
  for (const auto& [id, segment] : segments()) {
    quota_.add_live(id, segment.live_bytes());
    if (is_unwritten(id)) continue;
    quota_.add_dead(id, segment.dead_bytes());
    const uint64_t synced = segment.synced().length;
    const Range blocks{0, synced == segment.length() ? synced : round_down(synced)};
    files_.trim(id, segment.length());
    if (recovery_mode != RecoveryMode::kRestart) continue;
    if (!is_protected(id) || files_.has_length(id, blocks.end)) continue;
    for (const Range range : segment.stored_within(blocks))
      missing_.push_back({id, range.begin, range.size()});
  }
  TRY(files_.remove_all_but(index_.unsynced()));  // Just now, that is every segment with a file.
  TRY(recycled_files_.clear());
  return journal().start();
}

Async<Extent> Store::append(const Append& request) {
  if (request.bytes.empty()) co_return fail(EINVAL);
  if (clean_ && quota_.needs_cleaning() &&
      (request.replacing || request.reserved || quota_.room(request.protection()) > 0))
    co_await clean_();
  const bool cleaned = !quota_.needs_cleaning();
  const Semaphore::Permit permit = co_await appenders_.acquire();
  // A large append stops at the end of the margin, so that the cleaner runs before the rest.
  const uint64_t room = request.reserved ? UINT64_MAX : quota_.room(request.protection());
  const uint64_t length = std::min({request.bytes.size(), request.replacing ? kMiB : room,
                                    std::max(quota_.room_with_margin(), kMiB), kSegmentBytes});
  if (length == 0) co_return fail(ENOSPC);
  if (!cleaned && quota_.room_with_margin() == 0) {
    co_return fail(ENOSPC, "dead bytes fill the device, and cannot be cleaned out");
  }
  const SharedBytes bytes = request.bytes.slice(0, length);
  auto appending =
      length >= kMinRecycledBytes ? append_alone(bytes, request) : append_packed(bytes, request);
  co_return co_await appending;
}

Async<Extent> Store::append_moved(const Append& request) {
  const Semaphore::Permit permit = co_await appenders_.acquire();
  co_return co_await append_packed(request.bytes, request);
}

Async<Extent> Store::append_packed(const SharedBytes& bytes, const Append& request) {
  const bool whole_blocks = bytes.size() >= kMinDirectBytes && bytes.size() % kBlockBytes == 0;
  const SegmentId id = allocator_.begin_append(request.protection(), whole_blocks);
  const Segment& segment = index_.find_or_add(id);
  const Extent extent{id, segment.length(),
                      std::min(bytes.size(), packed_segment_bytes_ - segment.length())};
  const uint32_t tail = segment.end().tail_checksum;
  const uint64_t end = range_of(extent).end;
  if (extent.length >= kMinDirectBytes) streamed_bytes_ += extent.length;
  // Space is allocated further ahead the more has been streamed, but never much of the capacity.
  const uint64_t ahead =
      extent.length < kMinDirectBytes ? 0 : std::min(streamed_bytes_ / 2, max_bytes_ahead(quota_));
  const Extent expected{id, 0, std::min(end + ahead, packed_segment_bytes_)};
  const bool will_fill =
      whole_blocks && extent.offset == 0 && expected.length == packed_segment_bytes_;
  if (expected.length > end) allocated_ahead_.insert(id);
  if (end == packed_segment_bytes_) allocated_ahead_.erase(id);
  quota_.add_live(id, extent.length);
  const uint64_t recycled_limit = quota_.room_for_recycled_files();
  const auto checksums = co_await device_.pool.run([&]() -> Result<std::vector<uint32_t>> {
    if (will_fill) TRY(files_.prepare_file(expected));
    TRY(recycled_files_.trim(recycled_limit));
    return files_.write(extent, bytes.slice(0, extent.length), tail, expected.length);
  });
  allocator_.end_append(id);
  // After a failure the next segment may lie on a better device.
  if (!checksums || end == packed_segment_bytes_ || !is_open(id)) close_segment(id);
  if (!checksums) {
    quota_.cancel_live(id, extent.length);
    const Release nothing{{{id}}};  // This deletes the segment if no byte in it is live.
    std::ignore = co_await release(nothing);
    co_return checksums.error();
  }
  if (extent.length < kMinDirectBytes && crosses_write_behind_boundary(extent)) {
    to_write_behind_.insert(id);
    if (!std::exchange(writing_behind_, true)) detach(write_behind());
  }
  co_return co_await log_append(extent, *checksums, request.owners);
}

void Store::close_segment(SegmentId id) {
  allocator_.close(id);
  if (allocator_.is_appending(id) || allocated_ahead_.erase(id) == 0) return;
  streamed_bytes_ = 0;
  detach(trim(id));
}

Task<> Store::trim(SegmentId id) {
  co_await yield(device_.clock);  // The index learns of the last append first.
  const auto found = segments().find(id);
  if (found == segments().end()) co_return;
  const uint64_t length = found->second.length();
  co_await device_.pool.run([&] {
    files_.trim(id, length);
    return kDone;
  });
}

Async<Extent> Store::append_alone(const SharedBytes& bytes, const Append& request) {
  const Extent extent{allocator_.new_segment(request.protection()), 0, bytes.size()};
  quota_.add_live(extent.segment, extent.length);
  const uint64_t recycled_limit = quota_.room_for_recycled_files();
  const auto checksums = co_await device_.pool.run([&]() -> Result<std::vector<uint32_t>> {
    TRY(files_.prepare_file(extent));
    TRY(recycled_files_.trim(recycled_limit));
    return files_.write(extent, bytes, 0, extent.length);
  });
  if (!checksums) {
    std::ignore =
        co_await device_.pool.run([&] { return files_.free(std::span(&extent.segment, 1)); });
    quota_.cancel_live(extent.segment, extent.length);
    co_return checksums.error();
  }
  co_return co_await log_append(extent, *checksums, request.owners);
}

Async<Extent> Store::reserve(const Reserve& request) {
  const uint64_t length = std::min(request.length, quota_.room(protection_of(request.owner)));
  if (length == 0) co_return fail(ENOSPC);
  const Extent extent{allocator_.new_segment(Protection::kNone, kUnwrittenBit), 0, length};
  quota_.add_live(extent.segment, length);
  const std::vector<uint32_t> no_checksums;
  const std::vector<InodeId> owners{request.owner};
  co_return co_await log_append(extent, no_checksums, owners);
}

Async<Extent> Store::log_append(const Extent& extent, const std::vector<uint32_t>& checksums,
                                const std::vector<InodeId>& owners) {
  index_.extend({extent.segment, extent.length, checksums, owners});
  const Status logged = co_await journal().flush();
  if (is_protected(extent.segment)) notify_observers({}, crosses_write_behind_boundary(extent));
  if (logged) co_return extent;
  const Release unused{{extent}};
  std::ignore = co_await release(unused);
  co_return logged.error();
}

Task<> Store::write_behind() {
  co_await yield(device_.clock);  // The writer gets its answer first.
  while (!to_write_behind_.empty()) {
    const SegmentId id = to_write_behind_.extract(to_write_behind_.begin()).value();
    co_await device_.pool.run([&] {
      files_.write_behind(id);
      return kDone;
    });
  }
  writing_behind_ = false;
}

Async<> Store::release(const Release& request) {
  std::vector<SegmentId> dead;
  std::vector<Extent> holes;
  for (const Extent& extent : request.extents) {
    if (pins_.is_pinned(extent.segment)) {
      pins_.defer_release(extent);
    } else if (segments().contains(extent.segment)) {
      release_extent(extent, dead, holes);
    }
  }
  std::erase_if(holes, [this](const Extent& hole) { return !segments().contains(hole.segment); });
  const bool any_protected =
      std::ranges::any_of(request.extents, is_protected<SegmentId>, &Extent::segment);

  // Space is freed even if the journal cannot be written: a full device may be the reason.
  const Status logged = co_await journal().flush();
  if (any_protected) notify_observers(holes, false);
  if (dead.empty() && holes.empty()) co_return logged;
  const uint64_t recycled_limit = quota_.room_for_recycled_files();
  const Status freed = co_await device_.pool.run([&]() -> Status {
    TRY(files_.free(dead, holes));
    return recycled_files_.trim(recycled_limit);
  });
  co_return freed ? logged : freed;
}

void Store::release_extent(const Extent& extent, std::vector<SegmentId>& dead,
                           std::vector<Extent>& holes) {
  const SegmentId id = extent.segment;
  const Segment& segment = segments().at(id);
  const uint64_t live_before = segment.live_bytes();
  const uint64_t dead_before = segment.dead_bytes();
  const std::vector<Range> blocks = index_.release(extent);
  quota_.release_live(id, live_before - segment.live_bytes());
  if (is_unwritten(id)) {
    if (segment.is_dead()) index_.erase(id);
    return;
  }
  quota_.remove_dead(id, dead_before);
  if (segment.is_dead() && !allocator_.is_appending(id)) {
    dead.push_back(id);
    allocator_.close(id);
    allocated_ahead_.erase(id);
    index_.erase(id);
  } else {
    quota_.add_dead(id, segment.dead_bytes());
    for (const Range range : blocks) holes.push_back({id, range.begin, range.size()});
  }
}

void Store::notify_observers(std::span<const Extent> holes, bool urgent) const {
  for (const ChangeObserver& observer : observers_) observer(holes, urgent);
}

Async<> Store::sync() {
  CO_TRY_LET(watermarks, co_await sync_files(false));
  std::erase_if(watermarks, [](const Synced& synced) { return is_protected(synced.segment); });
  co_return co_await commit_watermarks(watermarks);
}

Async<std::vector<Synced>> Store::sync_files(bool replicating) {
  const Semaphore::Permit lock = co_await sync_lock_.acquire();
  CO_TRY(sync_state_);
  const std::set<SegmentId> unsynced = index_.unsynced();
  std::vector<Synced> watermarks;
  watermarks.reserve(unsynced.size());
  for (const SegmentId id : unsynced) watermarks.push_back({id, segments().at(id).end()});
  if (replicating && std::ranges::any_of(unsynced, is_protected<SegmentId>))
    notify_observers({}, true);
  sync_state_ = co_await device_.pool.run([&] { return files_.sync(unsynced); });
  CO_TRY(sync_state_);
  co_return std::move(watermarks);
}

Async<> Store::commit_watermarks(std::span<const Synced> watermarks) {
  for (const Synced& synced : watermarks) index_.raise_watermark(synced);
  co_return co_await journal().sync();
}

bool Store::is_whole(SegmentId id) const {
  const auto found = segments().find(id);
  if (found == segments().end() || allocator_.is_open(id) || allocator_.is_appending(id))
    return false;
  return !found->second.is_dead() && found->second.footprint() == found->second.length();
}

Async<> Store::unpin(SegmentId id) {
  const Release deferred{pins_.unpin(id)};
  co_return co_await release(deferred);
}

bool Store::is_dead_once_unpinned(SegmentId id) const {
  return !segments().contains(id) ||
         (pins_.has_deferred_releases(id) && pins_.after_releases(id, segments().at(id)).is_dead());
}

}  // namespace cistern::store
