#include "bbd/worker/store/store.hpp"

#include <algorithm>

#include "common/runtime/log.hpp"

namespace cistern::store {
namespace {

constexpr uint64_t kSegmentBytes = 64 * kMiB;
constexpr uint64_t kRipeBytes = 4 * kMiB;
constexpr size_t kConcurrentAppends = 4;

uint64_t dead_bytes_of(const Segment& segment) {
  return segment.footprint() - segment.live_bytes();
}

}  // namespace

Store::Store(const Device& device, NodeId self, Quota quota)
    : device_(device),
      self_(self),
      capacity_bytes_(quota.capacity_bytes),
      margin_bytes_(std::max(capacity_bytes_ / 16, 2 * kMiB)),
      packed_segment_bytes_(std::clamp(round_down(capacity_bytes_ / 16), 4 * kMiB, kSegmentBytes)),
      protected_limit_bytes_(capacity_bytes_ / (1 + quota.replicas)),
      appenders_(device.clock, kConcurrentAppends),
      syncer_(device.clock, 1),
      journal_(device, kStoreLog,
               [this](const Journal::Emit& emit) { describe_index(segments_, emit); }) {}

Status Store::recover(RecoveryMode recovery_mode) {
  TRY_LET(index, replay_index(journal_, recovery_mode));
  segments_ = std::move(index);
  // A segment that cannot be mended fails its own reads, and no others.
  for (auto& [id, segment] : segments_) std::ignore = files_.mend(id, segment);
  std::erase_if(segments_, [](const auto& entry) { return entry.second.is_dead(); });
  for (const auto& [id, segment] : segments_) {
    (is_unwritten(id) ? unwritten_bytes_ : tally_of(id).live) += segment.live_bytes();
    if (is_unwritten(id)) continue;
    tally_of(id).dead += dead_bytes_of(segment);
    unsynced_.insert(id);
    const uint64_t synced = segment.synced().length;
    const Range blocks{0, synced == segment.length() ? synced : round_down(synced)};
    if (recovery_mode != RecoveryMode::kRestart || !is_protected(id) ||
        files_.reaches(id, blocks.end))
      continue;
    for (const Range range : segment.stored_within(blocks))
      missing_.push_back({id, range.begin, range.size()});
  }
  TRY(files_.remove_all_but(unsynced_));
  TRY(recycled_files_.clear());
  return journal_.start();
}

Space Store::space() const {
  // One that stands in for a lost node has no capacity, and its heir counts its bytes.
  if (capacity_bytes_ == 0) return {};
  return {capacity_bytes_, plain_.live + protected_.live + unwritten_bytes_ + replica_bytes_ +
                               striped_.parity_bytes};
}

uint64_t Store::footprint() const {
  return plain_.live + plain_.dead + protected_.live + protected_.dead + replica_bytes_ +
         striped_.parity_bytes;
}

uint64_t Store::room_for_recycled_files() const {
  return capacity_bytes_ - std::min(capacity_bytes_, footprint());
}

Status Store::set_aside(NodeId owner, uint64_t bytes) {
  uint64_t& before = replica_bytes_by_primary_[owner];
  // An owner that overwrites or cleans has both the old bytes and the new for a moment.
  if (bytes > before && space().used_bytes + (bytes - before) > capacity_bytes_ + margin_bytes_) {
    return fail(ENOSPC,
                "worker {} has no room for a copy; ask for more with capacity=", raw(self_));
  }
  peak_bytes_ = peak_bytes();
  replica_bytes_ += bytes - std::exchange(before, bytes);
  return kDone;
}

Async<Extent> Store::append(const Append& request) {
  if (request.bytes.empty()) co_return fail(EINVAL);
  if (clean_ && needs_cleaning() && (request.replacing || room(request.protection()) > 0))
    co_await clean_();
  const bool cleaned = !needs_cleaning();
  const Semaphore::Permit lock = co_await appenders_.acquire();
  // A large append stops where the margin does, and the cleaner has its say before the rest.
  const uint64_t limit = capacity_bytes_ + margin_bytes_;
  const uint64_t unfilled = std::max(limit - std::min(limit, footprint()), kMiB);
  const uint64_t length =
      std::min({request.bytes.size(), request.replacing ? kMiB : room(request.protection()),
                unfilled, kSegmentBytes});
  if (length == 0) co_return fail(ENOSPC);
  if (!cleaned && footprint() >= limit) {
    co_return fail(ENOSPC, "dead bytes fill the device, and cannot be cleaned out");
  }
  const ByteView bytes = request.bytes.first(length);
  auto appending =
      length >= kMinRecycledBytes ? append_alone(bytes, request) : append_packed(bytes, request);
  co_return co_await appending;
}

Async<Extent> Store::append_moved(const Append& request) {
  const Semaphore::Permit lock = co_await appenders_.acquire();
  co_return co_await append_packed(request.bytes, request);
}

Async<Extent> Store::append_packed(ByteView bytes, const Append& request) {
  const SegmentId id = take_open_segment(request.protection());
  const Segment& segment = segments_[id];
  const Extent extent{id, segment.length(),
                      std::min(bytes.size(), packed_segment_bytes_ - segment.length())};
  const uint32_t tail = segment.end().tail_checksum;
  tally_of(extent.segment).live += extent.length;
  const uint64_t spare_room = room_for_recycled_files();
  const auto checksums = co_await device_.pool.run([&]() -> Result<std::vector<uint32_t>> {
    TRY(recycled_files_.trim(spare_room));
    return files_.write(extent, bytes.first(extent.length), tail);
  });
  appending_.erase(id);
  const uint64_t end = extent.offset + extent.length;
  // After a failure the next segment may lie on a better device.
  if (!checksums || end == packed_segment_bytes_) open_.erase(id);
  if (!checksums) {
    tally_of(extent.segment).live -= extent.length;
    const Release nothing{{{id}}};  // Which deletes the segment, if no byte in it is live.
    std::ignore = co_await release(nothing);
    co_return checksums.error();
  }
  if (end / kRipeBytes > extent.offset / kRipeBytes) {
    ripe_.insert(id);
    if (!std::exchange(writing_behind_, true)) detach(write_behind());
  }
  co_return co_await log_append(extent, *checksums, request.owners);
}

Async<Extent> Store::append_alone(ByteView bytes, const Append& request) {
  const Extent extent{issue_id<SegmentId>(self_, next_serial_++, request.protection()), 0,
                      bytes.size()};
  tally_of(extent.segment).live += extent.length;
  const uint64_t spare_room = room_for_recycled_files();
  const auto checksums = co_await device_.pool.run([&]() -> Result<std::vector<uint32_t>> {
    TRY(files_.expect(extent));
    TRY(recycled_files_.trim(spare_room));
    return files_.write(extent, bytes, 0);
  });
  if (!checksums) {
    std::ignore =
        co_await device_.pool.run([&] { return files_.free(std::span(&extent.segment, 1)); });
    tally_of(extent.segment).live -= extent.length;
    co_return checksums.error();
  }
  co_return co_await log_append(extent, *checksums, request.owners);
}

Async<Extent> Store::reserve(const Reserve& request) {
  const uint64_t length = std::min(request.length, room(protection_of(request.owner)));
  if (length == 0) co_return fail(ENOSPC);
  const Extent extent{issue_id<SegmentId>(self_, next_serial_++ | kUnwrittenBit), 0, length};
  unwritten_bytes_ += length;
  const std::vector<uint32_t> no_checksums;
  const std::vector<InodeId> owners{request.owner};
  co_return co_await log_append(extent, no_checksums, owners);
}

Async<Extent> Store::log_append(const Extent& extent, const std::vector<uint32_t>& checksums,
                                const std::vector<InodeId>& owners) {
  segments_[extent.segment].extend(extent.length, checksums, owners);
  if (!is_unwritten(extent.segment)) unsynced_.insert(extent.segment);
  journal_.append(record_of(Extended{extent.segment, extent.length, checksums, owners}));
  const Status logged = co_await journal_.flush();
  if (guardian_ != nullptr && is_protected(extent.segment)) {
    guardian_->note_change(
        {}, (extent.offset + extent.length) / kRipeBytes > extent.offset / kRipeBytes);
  }
  if (logged) co_return extent;
  const Release unused{{extent}};
  std::ignore = co_await release(unused);
  co_return logged.error();
}

Task<> Store::write_behind() {
  co_await yield(device_.clock);  // The writer is not kept waiting.
  while (!ripe_.empty()) {
    const SegmentId id = ripe_.extract(ripe_.begin()).value();
    co_await device_.pool.run([&] {
      files_.write_behind(id);
      return kDone;
    });
  }
  writing_behind_ = false;
}

SegmentId Store::take_open_segment(Protection protection) {
  const auto idle = std::ranges::find_if(open_, [&](SegmentId id) {
    return protection_of(id) == protection && !appending_.contains(id);
  });
  const SegmentId id =
      idle == open_.end() ? issue_id<SegmentId>(self_, next_serial_++, protection) : *idle;
  open_.insert(id);
  appending_.insert(id);
  return id;
}

Async<> Store::release(const Release& request) {
  std::vector<SegmentId> dead;
  std::vector<Extent> holes;
  for (const Extent& extent : request.extents) {
    if (const auto pin = pins_.find(extent.segment); pin != pins_.end()) {
      pin->second.push_back(extent);
    } else if (segments_.contains(extent.segment)) {
      let_go(extent, dead, holes);
    }
  }
  std::erase_if(holes, [this](const Extent& hole) { return !segments_.contains(hole.segment); });
  const bool concerns_guardian =
      std::ranges::any_of(request.extents, is_protected<SegmentId>, &Extent::segment);

  // Space is freed even if the journal cannot be written: a full device may be the reason.
  const Status logged = co_await journal_.flush();
  if (guardian_ != nullptr && concerns_guardian) guardian_->note_change(holes, false);
  if (dead.empty() && holes.empty()) co_return logged;
  const uint64_t spare_room = room_for_recycled_files();
  const Status freed = co_await device_.pool.run([&]() -> Status {
    TRY(files_.free(dead, holes));
    return recycled_files_.trim(spare_room);
  });
  co_return freed ? logged : freed;
}

void Store::let_go(const Extent& extent, std::vector<SegmentId>& dead, std::vector<Extent>& holes) {
  const SegmentId id = extent.segment;
  Segment& segment = segments_.at(id);
  journal_.append(record_of(extent));
  const uint64_t live_before = segment.live_bytes();
  const uint64_t dead_before = dead_bytes_of(segment);
  const std::vector<Range> blocks = segment.release(range_of(extent));
  peak_bytes_ = peak_bytes();
  (is_unwritten(id) ? unwritten_bytes_ : tally_of(id).live) -= live_before - segment.live_bytes();
  if (is_unwritten(id)) {
    if (segment.is_dead()) forget(id);
    return;
  }
  tally_of(id).dead -= dead_before;
  if (segment.is_dead() && !appending_.contains(id)) {
    dead.push_back(id);
    forget(id);
  } else {
    tally_of(id).dead += dead_bytes_of(segment);
    for (const Range range : blocks) holes.push_back({id, range.begin, range.size()});
  }
}

void Store::forget(SegmentId id) {
  open_.erase(id);
  unsynced_.erase(id);
  segments_.erase(id);
}

Async<SyncOutcome> Store::sync(const Sync& request) {
  Semaphore::Permit lock = co_await syncer_.acquire();
  CO_TRY(sync_state_);
  const std::set<SegmentId> segments = unsynced_;
  std::vector<Synced> watermarks;
  watermarks.reserve(segments.size());
  for (const SegmentId id : segments) watermarks.push_back({id, segments_.at(id).end()});
  const bool guarded = guardian_ != nullptr && request.protect &&
                       std::ranges::any_of(segments, is_protected<SegmentId>);
  if (guarded) guardian_->note_change({}, true);
  sync_state_ = co_await device_.pool.run([&] { return files_.sync(segments); });
  CO_TRY(sync_state_);
  lock.reset();

  Status copied = kDone;
  if (guarded) copied = co_await guardian_->catch_up();
  std::set<SegmentId> uncopied;
  for (const Extent& block : damaged()) uncopied.insert(block.segment);
  for (const Synced& synced : watermarks) {
    // A mark also tells a later process what the partners have.
    if (is_protected(synced.segment) && !(copied && request.protect)) continue;
    if (uncopied.contains(synced.segment)) continue;
    const auto found = segments_.find(synced.segment);
    if (found == segments_.end()) continue;
    Segment& segment = found->second;
    if (segment.length() == synced.watermark.length) unsynced_.erase(synced.segment);
    if (segment.synced().length >= synced.watermark.length) continue;
    segment.note_synced(synced.watermark);
    journal_.append(record_of(synced));
  }
  CO_TRY(co_await journal_.sync());
  CO_TRY(copied);
  co_return SyncOutcome{.has_damage = request.protect && !uncopied.empty()};
}

std::vector<Extent> Store::damaged() const {
  return guardian_ == nullptr ? std::vector<Extent>() : guardian_->damaged();
}

bool Store::needs_cleaning() const {
  // Dead bytes in copies fill a partner's device, however empty this one is.
  return protected_.dead > margin_bytes_ / 2 ||
         (plain_.dead + protected_.dead > margin_bytes_ / 2 && footprint() > capacity_bytes_);
}

std::optional<Victim> Store::choose_victim(const std::set<SegmentId>& passed_over) {
  SegmentId victim{};
  double largest = 0;
  for (const auto& [id, segment] : segments_) {
    if (is_unwritten(id) || segment.is_dead() || pins_.contains(id) || passed_over.contains(id))
      continue;
    const double share =
        static_cast<double>(dead_bytes_of(segment)) / static_cast<double>(segment.footprint());
    if (share > largest) std::tie(victim, largest) = std::pair(id, share);
  }
  if (victim == SegmentId{}) return std::nullopt;
  open_.erase(victim);
  return Victim{victim, segments_.at(victim).owners()};
}

uint64_t Store::room(Protection protection) const {
  if (retired_) return 0;
  const uint64_t free = capacity_bytes_ - std::min(capacity_bytes_, space().used_bytes);
  if (protection == Protection::kNone) return free;
  const uint64_t mirrored = protected_.live - std::min(protected_.live, striped_.data_bytes);
  const uint64_t kept_free =
      protection == Protection::kParity ? std::min(free, headroom_in(capacity_bytes_)) : 0;
  return std::min(free - kept_free,
                  protected_limit_bytes_ - std::min(protected_limit_bytes_, mirrored));
}

}  // namespace cistern::store
