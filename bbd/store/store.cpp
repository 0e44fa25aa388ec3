#include "bbd/store/store.hpp"

#include <algorithm>

#include "bbd/fabric/transport.hpp"
#include "bbd/runtime/log.hpp"

namespace cistern::store {
namespace {

constexpr uint64_t kSegmentBytes = 64 * kMiB;
constexpr uint64_t kAloneFromBytes = 4 * kMiB;
constexpr size_t kConcurrentAppends = 4;
constexpr std::string_view kSegmentPrefix = "segment-";

struct Started {
  uint64_t first_serial = 0;
};
struct Extended {
  SegmentId segment{};
  uint64_t length = 0;
  std::vector<uint32_t> checksums;
};

std::string file_name(SegmentId segment) {
  return fmt::format("{}{:016x}", kSegmentPrefix, raw(segment));
}

Range range_of(const Extent& extent) { return {extent.offset, extent.offset + extent.length}; }

Result<std::vector<uint32_t>> write_blocks(Disk& disk, const Extent& extent, ByteView bytes,
                                           uint32_t tail_checksum) {
  std::vector<uint32_t> checksums = checksum_blocks(extent.offset, bytes, tail_checksum);
  TRY_LET(file, disk.open(file_name(extent.segment), IfAbsent::kCreate));
  TRY(file->write(extent.offset, bytes));
  return checksums;
}

/// Makes a dead segment's file that of a new one, which `whole` is about to fill.
Status reuse(Disk& disk, SegmentId spare, const Extent& whole) {
  TRY(disk.rename(file_name(spare), file_name(whole.segment)));
  TRY_LET(file, disk.open(file_name(whole.segment), IfAbsent::kFail));
  return file->truncate(whole.length);
}

Status read_blocks(Disk& disk, const Extent& extent, Range blocks,
                   const std::vector<uint32_t>& checksums, ByteSpan into) {
  Bytes wider(blocks.size() == into.size() ? 0 : blocks.size());
  const ByteSpan target = wider.empty() ? into : ByteSpan(wider);
  TRY_LET(file, disk.open(file_name(extent.segment), IfAbsent::kFail));
  TRY_LET(length, file->read(blocks.begin, target));
  if (checksum_blocks(blocks.begin, target.first(length)) != checksums) {
    return fail(EIO, "a block fails its checksum");
  }
  if (!wider.empty()) {
    std::ranges::copy(target.subspan(extent.offset - blocks.begin, into.size()), into.begin());
  }
  return kDone;
}

/// Takes segments to delete, and ranges to punch out of others.
Status free_space(Disk& disk, std::span<const SegmentId> dead, std::span<const Extent> holes) {
  for (const SegmentId segment : dead) TRY(disk.remove(file_name(segment)));
  for (const Extent& hole : holes) {
    auto file = disk.open(file_name(hole.segment), IfAbsent::kFail);
    if (file) TRY((*file)->punch(hole.offset, hole.length));
  }
  return kDone;
}

Status sync_segments(Disk& disk, const std::set<SegmentId>& segments) {
  for (const SegmentId segment : segments) {
    auto file = disk.open(file_name(segment), IfAbsent::kFail);
    if (file.code() == ENOENT) continue;  // Released meanwhile.
    if (!file) return file.error();
    TRY((*file)->sync());
  }
  return segments.empty() ? Status(kDone) : disk.sync();
}

}  // namespace

struct Store::Record {
  /// An Extent was released.
  std::variant<Started, Extended, Extent> change;
};

Store::Store(const Device& device, NodeId self, uint64_t capacity_bytes)
    : device_(device),
      self_(self),
      capacity_bytes_(capacity_bytes),
      next_serial_(kSerialsPerLife),
      appenders_(device.clock, kConcurrentAppends),
      syncer_(device.clock, 1),
      journal_(device, "store.log", [this](const Journal::Emit& emit) { snapshot(emit); }) {}

Status Store::recover() {
  TRY(journal_.replay([this](ByteView record) { return replay(record); }));
  std::erase_if(segments_, [](const auto& entry) { return entry.second.is_dead(); });
  std::set<std::string> wanted;
  for (const auto& [id, segment] : segments_) {
    used_bytes_ += segment.footprint();
    unsynced_.insert(id);
    wanted.insert(file_name(id));
  }
  TRY_LET(names, device_.disk.list());
  for (const std::string& name : names) {
    if (name.starts_with(kSegmentPrefix) && !wanted.contains(name)) TRY(device_.disk.remove(name));
  }
  return journal_.start();
}

void Store::serve(Service& service) {
  service.add(this, &Store::append);
  service.add(this, &Store::read);
  service.add(this, &Store::release);
  service.add(this, &Store::sync);
  service.add(this, &Store::get_space);
}

Async<Extent> Store::append(const Append& request) {
  if (request.bytes.empty()) co_return fail(EINVAL);
  const Semaphore::Permit turn = co_await appenders_.acquire();
  if (used_bytes_ >= capacity_bytes_) co_return fail(ENOSPC);
  const ByteView bytes = request.bytes.first(
      std::min({request.bytes.size(), capacity_bytes_ - used_bytes_, kSegmentBytes}));
  auto appending = bytes.size() >= kAloneFromBytes ? append_alone(bytes) : append_packed(bytes);
  co_return co_await appending;
}

Async<Extent> Store::append_packed(ByteView bytes) {
  const SegmentId id = take_open_segment();
  const Segment& segment = segments_[id];
  const Extent extent{id, segment.length(),
                      std::min(bytes.size(), kSegmentBytes - segment.length())};
  const uint32_t tail = segment.tail_checksum();
  used_bytes_ += extent.length;
  const std::vector<SegmentId> surplus = trim_spares();
  const auto checksums = co_await device_.pool.run([&]() -> Result<std::vector<uint32_t>> {
    TRY(free_space(device_.disk, surplus, {}));
    return write_blocks(device_.disk, extent, bytes.first(extent.length), tail);
  });
  appending_.erase(id);
  if (!checksums || extent.offset + extent.length < kSegmentBytes) open_.insert(id);
  if (checksums) co_return co_await log_append(extent, *checksums);
  used_bytes_ -= extent.length;
  co_return checksums.error();
}

Async<Extent> Store::append_alone(ByteView bytes) {
  const Extent extent{issue_id<SegmentId>(self_, next_serial_++), 0, bytes.size()};
  used_bytes_ += extent.length;
  const std::optional<SegmentId> spare = take_spare(extent.length);
  const std::vector<SegmentId> surplus = trim_spares();
  const auto checksums = co_await device_.pool.run([&]() -> Result<std::vector<uint32_t>> {
    TRY(free_space(device_.disk, surplus, {}));
    if (spare) TRY(reuse(device_.disk, *spare, extent));
    auto written = write_blocks(device_.disk, extent, bytes, 0);
    if (!written) std::ignore = device_.disk.remove(file_name(extent.segment));
    return written;
  });
  if (!checksums) {
    used_bytes_ -= extent.length;
    co_return checksums.error();
  }
  alone_.insert(extent.segment);
  co_return co_await log_append(extent, *checksums);
}

Async<Extent> Store::log_append(const Extent& extent, const std::vector<uint32_t>& checksums) {
  segments_[extent.segment].extend(extent.length, checksums);
  unsynced_.insert(extent.segment);
  journal_.append(wire::encode(Record{Extended{extent.segment, extent.length, checksums}}));
  CO_TRY(co_await journal_.flush());
  co_return extent;
}

std::optional<SegmentId> Store::take_spare(uint64_t wanted_bytes) {
  if (spares_.empty()) return std::nullopt;
  const auto enough = spares_.lower_bound(wanted_bytes);
  const auto spare = spares_.extract(enough == spares_.end() ? std::prev(enough) : enough);
  spare_bytes_ -= spare.key();
  return spare.mapped();
}

std::vector<SegmentId> Store::trim_spares() {
  std::vector<SegmentId> surplus;
  while (!spares_.empty() && used_bytes_ + spare_bytes_ > capacity_bytes_) {
    spare_bytes_ -= spares_.begin()->first;
    surplus.push_back(spares_.extract(spares_.begin()).mapped());
  }
  return surplus;
}

SegmentId Store::take_open_segment() {
  const SegmentId id = open_.empty() ? issue_id<SegmentId>(self_, next_serial_++)
                                     : open_.extract(open_.begin()).value();
  appending_.insert(id);
  return id;
}

Async<> Store::read_into(const Extent& extent, ByteSpan into) {
  if (!is_live(extent)) co_return fail(ESTALE);
  const Segment& segment = segments_.at(extent.segment);
  const Range blocks = segment.blocks_around(range_of(extent));
  const std::vector<uint32_t> checksums = segment.checksums(blocks);
  const Status verified = co_await device_.pool.run(
      [&] { return read_blocks(device_.disk, extent, blocks, checksums, into); });
  if (verified) co_return kDone;
  if (!is_live(extent)) co_return fail(ESTALE);  // Punched out under the read.
  const Error error = fail(EIO, "{} of worker {}, at byte {}: {}", file_name(extent.segment),
                           raw(self_), extent.offset, verified.error().message);
  log::warn("{}", error.message);
  co_return error;
}

Async<Fd> Store::lend(const Extent& extent) {
  if (!is_live(extent)) co_return fail(ESTALE);
  co_return co_await device_.pool.run([&] { return device_.disk.lend(file_name(extent.segment)); });
}

Async<Bytes> Store::read(const Read& request) {
  if (request.extent.length > fabric::kMaxDataBytes) co_return fail(EMSGSIZE);
  Bytes bytes(request.extent.length);
  CO_TRY(co_await read_into(request.extent, bytes));
  co_return bytes;
}

Async<> Store::release(const Release& request) {
  std::vector<SegmentId> dead;
  std::vector<Extent> holes;
  for (const Extent& extent : request.extents) {
    const auto found = segments_.find(extent.segment);
    if (found == segments_.end()) continue;
    Segment& segment = found->second;
    journal_.append(wire::encode(Record{extent}));
    if (alone_.erase(extent.segment) == 1 && extent.length == segment.length()) {
      used_bytes_ -= extent.length;
      spare_bytes_ += extent.length;
      spares_.emplace(extent.length, extent.segment);
      unsynced_.erase(extent.segment);
      segments_.erase(found);
      continue;
    }
    for (const Range blocks : segment.release(range_of(extent))) {
      used_bytes_ -= blocks.size();
      holes.push_back({extent.segment, blocks.begin, blocks.size()});
    }
    if (segment.is_dead() && !appending_.contains(extent.segment)) {
      used_bytes_ -= segment.footprint();
      dead.push_back(extent.segment);
      open_.erase(extent.segment);
      unsynced_.erase(extent.segment);
      segments_.erase(found);
    }
  }
  // Space is freed even if the journal cannot be written: a full device may be the reason.
  const Status logged = co_await journal_.flush();
  if (dead.empty() && holes.empty()) co_return logged;
  CO_TRY(co_await device_.pool.run([&] { return free_space(device_.disk, dead, holes); }));
  co_return logged;
}

Async<> Store::sync(const Sync& /*request*/) {
  const Semaphore::Permit turn = co_await syncer_.acquire();
  CO_TRY(sync_state_);
  const std::set<SegmentId> segments = std::exchange(unsynced_, {});
  sync_state_ = co_await device_.pool.run([&] { return sync_segments(device_.disk, segments); });
  CO_TRY(sync_state_);
  co_return co_await journal_.sync();
}

// NOLINTNEXTLINE(readability-make-member-function-const): Service takes no const handlers.
Result<Space> Store::get_space(const GetSpace& /*request*/) { return space(); }

bool Store::is_live(const Extent& extent) const {
  const auto found = segments_.find(extent.segment);
  return found != segments_.end() && found->second.is_live(range_of(extent));
}

Status Store::replay(ByteView bytes) {
  TRY_LET(record, wire::decode<Record>(bytes));
  if (const auto* started = std::get_if<Started>(&record.change)) {
    next_serial_ = started->first_serial + kSerialsPerLife;
  } else if (const auto* extended = std::get_if<Extended>(&record.change)) {
    segments_[extended->segment].extend(extended->length, extended->checksums);
  } else {
    const auto& released = std::get<Extent>(record.change);
    segments_[released.segment].release(range_of(released));
  }
  return kDone;
}

void Store::snapshot(const Journal::Emit& emit) const {
  emit(wire::encode(Record{Started{next_serial_ - (next_serial_ % kSerialsPerLife)}}));
  for (const auto& [id, segment] : segments_) {
    if (segment.length() == 0) continue;
    emit(wire::encode(
        Record{Extended{id, segment.length(), segment.checksums({0, segment.length()})}}));
    for (const Range dead : segment.dead_ranges()) {
      emit(wire::encode(Record{Extent{id, dead.begin, dead.size()}}));
    }
  }
}

}  // namespace cistern::store
