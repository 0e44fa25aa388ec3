#include "bbd/worker/replication/scrubber.hpp"

#include "bbd/worker/store/direct_read.hpp"

namespace cistern::replication {

void Scrubber::start(const ScrubConfig& config) {
  config_ = config;
  if (config_.interval_seconds > 0) rest();
}

void Scrubber::rest() {
  timer_ = clock_.after(1s * config_.interval_seconds, [this] {
    timer_ = {};
    detach(pass());
  });
}

Task<> Scrubber::pass() {
  const auto room = std::make_unique<store::AlignedBuffer>();
  std::vector<SegmentId> segments;
  for (const auto& entry : store_.segments()) {
    if (!store::is_unwritten(entry.first)) segments.push_back(entry.first);
  }
  for (const SegmentId id : segments) co_await scrub_segment(id, room->bytes);
  const std::vector<store::Extent> units = stripes_.committed_parity();
  for (const store::Extent& unit : units) co_await scrub_parity(unit, room->bytes);
  rest();
}

Task<> Scrubber::scrub_segment(SegmentId id, ByteSpan room) {
  const auto found = store_.segments().find(id);
  if (found == store_.segments().end()) co_return;
  std::vector<store::Extent> pieces;
  for (const Range range : found->second.stored_within({0, found->second.length()}))
    std::ranges::copy(store::cut_up(id, range, room.size()), std::back_inserter(pieces));
  for (const store::Extent& piece : pieces) {
    const Result<uint64_t> read = co_await mirror_.scrub(piece, room.first(piece.length));
    if (!read && read.code() != ESTALE) {
      beyond_repair_.warn(fmt::format("scrubbing cannot mend {}: {}",
                                      store::SegmentFiles::name_of(id), read.error().message));
    }
    co_await throttle(read ? *read : piece.length);
  }
}

Task<> Scrubber::scrub_parity(const store::Extent& unit, ByteSpan room) {
  const std::vector<store::Extent> pieces =
      store::cut_up(unit.segment, range_of(unit), room.size());
  for (const store::Extent& piece : pieces) {
    // It fails if the stripe has gone, or its data is out of reach or has yet to be mended.
    const Result<uint64_t> read = co_await stripes_.scrub(piece, room.first(piece.length));
    co_await throttle(read ? *read : piece.length);
  }
}

Task<> Scrubber::throttle(uint64_t bytes) {
  return sleep_for(clock_, Duration(bytes * 1'000'000'000 / config_.bytes_per_second));
}

}  // namespace cistern::replication
