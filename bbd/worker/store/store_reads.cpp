// How a Store reads bytes, finds out which it has lost, and puts repaired blocks back.
#include "bbd/worker/store/store.hpp"
#include "common/base/checksum.hpp"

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

}  // namespace

Async<> Store::read(std::span<const ExtentRead> wanted) {
  last_read_ = device_.clock.now();
  if (!can_read(segments(), wanted)) co_return fail(ESTALE);
  const Status verified = co_await read_checked(wanted);
  // A read also fails if its bytes were released and punched out meanwhile, which is not damage.
  co_return verified || can_read(segments(), wanted) ? verified : fail(ESTALE);
}

Async<> Store::read_stored(const ExtentRead& wanted) {
  const auto is_stored = [&] {
    const auto found = segments().find(wanted.extent.segment);
    if (found == segments().end()) return false;
    const std::vector<Range> stored = found->second.stored_within(range_of(wanted.extent));
    return stored.size() == 1 && stored.front().size() == wanted.extent.length;
  };
  if (!is_stored()) co_return fail(ESTALE);
  const Status verified = co_await read_checked(std::span(&wanted, 1));
  co_return verified || is_stored() ? verified : fail(ESTALE);
}

Async<> Store::read_checked(std::span<const ExtentRead> wanted) {
  const std::vector<CheckedRead> reads = plan_reads(segments(), wanted);
  const Status verified = co_await device_.pool.run([&] { return files_.read(reads); });
  if (verified) co_return kDone;
  // New bytes in a damaged block would be as unreadable as the old.
  for (const ExtentRead& one : wanted) close_segment(one.extent.segment);
  co_return verified;
}

Task<std::vector<Loss>> Store::find_losses(std::span<const Extent> extents,
                                           const std::function<bool(SegmentId)>& may_be_torn,
                                           const Repair& repair) {
  std::vector<Loss> losses;
  for (uint32_t index = 0; index < extents.size(); ++index) {
    const Extent& extent = extents[index];
    std::vector<Extent> kept = live_parts(extent);
    if (may_be_torn(extent.segment)) kept = co_await readable_parts(extent, repair);
    note_gaps(index, extent, kept, losses);
  }
  co_return losses;
}

std::vector<Extent> Store::live_parts(const Extent& extent) const {
  std::vector<Extent> parts;
  const auto found = segments().find(extent.segment);
  if (found == segments().end()) return parts;
  const std::vector<Range> live =
      pins_.has_deferred_releases(extent.segment)
          ? pins_.after_releases(extent.segment, found->second).live_within(range_of(extent))
          : found->second.live_within(range_of(extent));
  for (const Range range : live) parts.push_back({extent.segment, range.begin, range.size()});
  return parts;
}

Task<std::vector<Extent>> Store::readable_parts(const Extent& extent, const Repair& repair) {
  std::vector<Extent> parts;
  Bytes bytes(kBlockBytes);
  const std::vector<Extent> live = live_parts(extent);
  for (const Extent& run : live) {
    const std::vector<Extent> blocks = split_range(run.segment, range_of(run), kBlockBytes);
    for (const Extent& block : blocks) {
      const ExtentRead wanted{block, ByteSpan(bytes).first(block.length)};
      Status read = co_await read_stored(wanted);
      if (!read && repair && is_protected(block.segment)) read = co_await repair(block);
      if (read) parts.push_back(block);
    }
  }
  co_return parts;
}

std::optional<Extent> Store::synced_start(const Extent& block) const {
  const auto found = segments().find(block.segment);
  const uint64_t synced = found == segments().end() ? 0 : found->second.synced().length;
  if (synced <= block.offset || synced >= range_of(block).end) return std::nullopt;
  return block.slice(0, synced - block.offset);
}

Async<> Store::restore(const Extent& block, ByteView bytes) {
  Bytes whole;
  if (bytes.size() < block.length) {
    whole.resize(block.length);
    CO_TRY(co_await device_.pool.run([&] { return files_.get(block, whole); }));
    copy_bytes(bytes, whole);
    bytes = whole;
  }
  const std::vector<uint32_t> checksums =
      co_await device_.pool.run([&] { return checksum_blocks(block.offset, bytes); });
  const auto found = segments().find(block.segment);
  if (found == segments().end()) co_return fail(ESTALE);
  Extent sound = block;
  Status checked = kDone;
  if (checksums != found->second.checksums(range_of(block))) {
    checked = fail(EIO, "its replica fails the checksum too");
    const std::optional<Extent> start = synced_start(block);
    if (!start || crc32c(bytes.first(start->length)) != found->second.synced().tail_checksum)
      co_return checked;
    sound = *start;
  }
  index_.note_rewritten(block.segment);
  const Status put =
      co_await device_.pool.run([&] { return files_.put(sound, bytes.first(sound.length)); });
  if (segments().contains(block.segment)) co_return put ? checked : put;
  std::ignore =
      co_await device_.pool.run([&] { return files_.free(std::span(&block.segment, 1)); });
  co_return fail(ESTALE);
}

std::optional<uint32_t> Store::checksum_of(const Extent& extent) const {
  const auto found = segments().find(extent.segment);
  const Range range = range_of(extent);
  if (found == segments().end() || is_unwritten(extent.segment) || range.begin >= range.end ||
      found->second.blocks_around(range) != range)
    return std::nullopt;
  return combine_crc32c(found->second.checksums(range), kBlockBytes, extent.length);
}

Async<Fd> Store::open_descriptor(const Extent& extent) {
  last_read_ = device_.clock.now();
  if (!is_live(segments(), extent)) co_return fail(ESTALE);
  close_segment(extent.segment);  // The reader's read-ahead must not meet a direct write.
  co_return co_await device_.pool.run([&] { return files_.open_descriptor(extent.segment); });
}

}  // namespace cistern::store
