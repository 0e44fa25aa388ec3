#include "bbd/worker/store/segment_files.hpp"

#include <algorithm>

#include "common/base/checksum.hpp"
#include "common/system/io_buffer.hpp"

namespace cistern::store {
namespace {

constexpr std::string_view kPrefix = "segment-";
constexpr size_t kMaxOpenFiles = 512;
/// I/O is done in steps, so that bytes are checksummed while they are still in the core's own
/// cache.
constexpr uint64_t kStepBytes = 8 * kBlockBytes;

/// Splits an extent into parts that each fit in an IoBuffer. It cuts only at block boundaries.
std::vector<Extent> buffer_loads(const Extent& extent) {
  if (extent.length <= sizeof(IoBuffer)) return {extent};
  return split_range(extent.segment, range_of(extent), sizeof(IoBuffer));
}

Status check_blocks(const CheckedRead& read, uint64_t offset, ByteView bytes) {
  const std::span expected = std::span(read.checksums)
                                 .subspan((offset - read.blocks.begin) / kBlockBytes,
                                          divide_up(bytes.size(), kBlockBytes));
  if (std::ranges::equal(checksum_blocks(offset, bytes), expected)) return kDone;
  return fail(EIO, "a block fails its checksum");
}

Status read_blocks(DiskFile& file, const CheckedRead& read, uint64_t offset, ByteSpan into) {
  TRY_LET(length, file.read(offset, into));
  if (length < into.size()) return fail(EIO, "its file ends too soon");
  return check_blocks(read, offset, into);
}

Status read_run(DiskFile& file, const CheckedRead& read, uint64_t offset, ByteSpan into) {
  if (file.read_direct(offset, into) == into.size()) return check_blocks(read, offset, into);
  for (size_t at = 0; at < into.size(); at += kStepBytes) {
    TRY(read_blocks(file, read, offset + at,
                    into.subspan(at, std::min(kStepBytes, into.size() - at))));
  }
  return kDone;
}

}  // namespace

std::vector<Extent> split_range(SegmentId segment, Range range, uint64_t step) {
  std::vector<Extent> pieces;
  for (uint64_t at = range.begin; at < range.end; at += pieces.back().length) {
    pieces.push_back({segment, at, std::min(step - (at % step), range.end - at)});
  }
  return pieces;
}

std::vector<Extent> differing_blocks(const Extent& extent, std::span<const uint32_t> expected,
                                     std::span<const uint32_t> found) {
  std::vector<Extent> differing;
  size_t index = 0;
  for (const Extent& block : split_range(extent.segment, range_of(extent), kBlockBytes)) {
    if (index >= found.size() || found[index] != expected[index]) differing.push_back(block);
    ++index;
  }
  return differing;
}

/// Verified blocks of which a read wanted only a part. They are kept in case the next read wants
/// more.
struct SegmentFiles::Blocks {
  Extent location{};
  std::shared_ptr<IoBuffer> buffer{};
};

std::string SegmentFiles::name_of(SegmentId segment) {
  return fmt::format("{}{:016x}", kPrefix, raw(segment));
}

Result<std::vector<uint32_t>> SegmentFiles::write(const Extent& extent, const SharedBytes& bytes,
                                                  uint32_t tail, uint64_t expected_end) {
  TRY_LET(file, open(extent.segment, extent.offset == 0 ? IfAbsent::kCreate : IfAbsent::kFail));
  std::vector<uint32_t> checksums;
  for (const Extent& step : buffer_loads(extent)) {
    const SharedBytes part = bytes.slice(step.offset - extent.offset, step.length);
    std::ranges::copy(checksum_blocks(step.offset, part, std::exchange(tail, 0)),
                      std::back_inserter(checksums));
    TRY(write_at(*file, step, part, expected_end));
  }
  return checksums;
}

Status SegmentFiles::read(std::span<const CheckedRead> reads) {
  Blocks last;
  for (const CheckedRead& one : reads) {
    const Extent& extent = one.wanted.extent;
    if (const Status done = read(one, last); !done) {
      return fail(EIO, "{}, at byte {}: {}", name_of(extent.segment), extent.offset,
                  done.error().message);
    }
  }
  return kDone;
}

Status SegmentFiles::read(const CheckedRead& read, Blocks& last) {
  const auto& [extent, whole] = read.wanted;
  TRY_LET(file, open(extent.segment));
  if (range_of(extent) == read.blocks) return read_run(*file, read, extent.offset, whole);
  for (const Extent& blocks :
       buffer_loads({extent.segment, read.blocks.begin, read.blocks.size()})) {
    if (!last.buffer) last.buffer = take_io_buffer();
    const ByteSpan bytes = ByteSpan(last.buffer->bytes).first(blocks.length);
    if (std::exchange(last.location, blocks) != blocks)
      TRY(read_run(*file, read, blocks.offset, bytes));
    const uint64_t begin = std::max(blocks.offset, extent.offset);
    const uint64_t end = std::min(range_of(blocks).end, range_of(extent).end);
    copy_bytes(bytes.subspan(begin - blocks.offset, end - begin),
               whole.subspan(begin - extent.offset));
  }
  return kDone;
}

Status SegmentFiles::put(const Extent& extent, const SharedBytes& bytes, uint64_t expected_end) {
  TRY_LET(file, open(extent.segment, IfAbsent::kCreate));
  return write_at(*file, extent, bytes, expected_end);
}

Status SegmentFiles::write_at(DiskFile& file, const Extent& location, const SharedBytes& bytes,
                              uint64_t expected_end) {
  Status written = file.start_write(location.offset, bytes, expected_end);
  if (written.code() == ENOSPC && recycled_files_.trim(0))
    written = file.start_write(location.offset, bytes, 0);
  if (written) return written;
  // Do not recycle this file, which would put another segment on the same bad device.
  const std::scoped_lock lock(mutex_);
  recyclable_.erase(location.segment);
  return written;
}

bool SegmentFiles::has_length(SegmentId segment, uint64_t length) {
  std::byte last{};
  return length == 0 || get({segment, length - 1, 1}, ByteSpan(&last, 1));
}

Status SegmentFiles::get(const Extent& extent, ByteSpan into) {
  TRY_LET(file, open(extent.segment));
  TRY_LET(length, file->read_either_way(extent.offset, into));
  if (length == into.size()) return kDone;
  return fail(EIO, "{} ends too soon", name_of(extent.segment));
}

std::vector<uint32_t> SegmentFiles::read_checksums(const Extent& extent) {
  const IoBytes into(extent.length);
  if (!get(extent, into)) return {};
  return checksum_blocks(extent.offset, into);
}

Result<std::vector<SegmentId>> SegmentFiles::list() {
  TRY_LET(names, disk_.list());
  std::vector<SegmentId> segments;
  for (const std::string& name : names) {
    if (!name.starts_with(kPrefix)) continue;
    segments.push_back(SegmentId{std::strtoull(&name[kPrefix.size()], nullptr, 16)});
  }
  return segments;
}

Result<Fd> SegmentFiles::open_descriptor(SegmentId segment) {
  TRY_LET(file, open(segment));
  TRY(file->finish_writes());
  return disk_.open_descriptor(name_of(segment));
}

Status SegmentFiles::repair_torn_tail(SegmentId id, Segment& segment) {
  const Watermark synced = segment.synced();
  if (synced.length == segment.length() || synced.length % kBlockBytes == 0) return kDone;
  const Range location = segment.blocks_around({synced.length, synced.length + 1});
  Bytes block(location.size());
  TRY_LET(file, open(id));
  TRY_LET(length, file->read(location.begin, block));
  const ByteView kept = ByteView(block).first(synced.length - location.begin);
  const bool whole = length == block.size() && crc32c(block) == segment.checksums(location).front();
  if (whole || crc32c(kept) != synced.tail_checksum) return kDone;
  TRY(file->write(synced.length, ByteView(block).subspan(kept.size())));
  segment.replace_checksum(location.begin, crc32c(block));
  segment.release({synced.length, location.end});
  return kDone;
}

void SegmentFiles::write_behind(SegmentId segment) {
  if (const auto file = open(segment)) (*file)->write_behind();
}

Status SegmentFiles::sync(const std::set<SegmentId>& segments) {
  for (const SegmentId segment : segments) write_behind(segment);  // All devices work at once.
  for (const SegmentId segment : segments) {
    const auto file = open(segment);
    if (file.code() == ENOENT) continue;  // Released meanwhile.
    if (!file) return file.error();
    TRY((*file)->sync());
  }
  return segments.empty() ? Status(kDone) : disk_.sync();
}

Status SegmentFiles::prepare_file(const Extent& whole) {
  if (whole.length < kMinRecycledBytes) return kDone;
  const std::string name = name_of(whole.segment);
  const std::scoped_lock lock(mutex_);
  if (!recyclable_.emplace(whole.segment, whole.length).second) return kDone;
  if (disk_.open(name, IfAbsent::kFail).code() != ENOENT) return kDone;
  TRY_LET(taken, recycled_files_.take(disk_, name, whole.length));
  if (!taken) return kDone;
  TRY_LET(file, disk_.open(name, IfAbsent::kFail));
  Status cut = file->truncate(whole.length);
  if (!cut) recyclable_.erase(whole.segment);
  return cut;
}

void SegmentFiles::trim(SegmentId segment, uint64_t length) {
  const auto file = open(segment);
  if (!file || !has_length(segment, length + 1)) return;
  std::ignore = (*file)->truncate(length);
  const std::scoped_lock lock(mutex_);
  recyclable_.erase(segment);
}

Status SegmentFiles::free(std::span<const SegmentId> dead, std::span<const Extent> holes) {
  Status freed = kDone;
  for (const SegmentId segment : dead) {
    if (const Status removed = remove(segment); !removed && removed.code() != ENOENT)
      freed = removed;
  }
  for (const Extent& hole : holes) {
    if (const auto file = open(hole.segment)) TRY((*file)->punch(hole.offset, hole.length));
    const std::scoped_lock lock(mutex_);
    recyclable_.erase(hole.segment);
  }
  return freed;
}

Status SegmentFiles::remove_all_but(const std::set<SegmentId>& kept) {
  TRY_LET(strays, list());
  std::erase_if(strays, [&](SegmentId segment) { return kept.contains(segment); });
  return free(strays);
}

Result<std::shared_ptr<DiskFile>> SegmentFiles::open(SegmentId segment, IfAbsent absent) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = open_.find(segment); found != open_.end()) return found->second;
  TRY_LET(file, disk_.open(name_of(segment), absent));
  if (open_.size() >= kMaxOpenFiles) {
    // A file that has lost a write stays open, since only it knows that its sync must fail.
    std::erase_if(open_, [](const auto& entry) {
      return entry.second.use_count() == 1 && entry.second->finish_writes();
    });
  }
  return open_[segment] = std::move(file);
}

void SegmentFiles::close_all() {
  const std::scoped_lock lock(mutex_);
  open_.clear();
}

Status SegmentFiles::remove(SegmentId segment) {
  // The last close of a deleted file frees its pages, which is slow. This reference delays that
  // until the lock has been released.
  const auto closing = open(segment);
  if (closing) std::ignore = (*closing)->finish_writes();
  const std::scoped_lock lock(mutex_);
  open_.erase(segment);
  const auto recyclable = recyclable_.extract(segment);
  // A file in use is not recycled, since a write still under way would land in another segment.
  const bool idle = closing && closing->use_count() == 1;
  if (recyclable && idle && recycled_files_.keep(disk_, name_of(segment), recyclable.mapped()))
    return kDone;
  return disk_.remove(name_of(segment));
}

}  // namespace cistern::store
