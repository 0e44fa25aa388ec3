#include "bbd/worker/replication/scrubber.hpp"

#include "common/system/io_buffer.hpp"

namespace cistern::replication {

void Scrubber::start(const ScrubConfig& config) {
  config_ = config;
  if (config_.interval_seconds > 0) schedule_pass();
}

void Scrubber::schedule_pass() {
  timer_ = clock_.after(1s * config_.interval_seconds, [this] {
    timer_ = {};
    detach(pass());
  });
}

Task<> Scrubber::pass() {
  const IoBytes piece(fabric::kMaxDataBytes);
  std::vector<SegmentId> segments;
  for (const auto& entry : store_.segments()) {
    if (!store::is_unwritten(entry.first)) segments.push_back(entry.first);
  }
  for (const SegmentId id : segments) co_await scrub_segment(id, piece);
  const std::vector<store::Extent> units = codec_.committed_parity();
  for (const store::Extent& unit : units) co_await scrub_parity(unit, piece);
  schedule_pass();
}

Task<> Scrubber::scrub_segment(SegmentId id, ByteSpan scratch) {
  const auto found = store_.segments().find(id);
  if (found == store_.segments().end()) co_return;
  std::vector<store::Extent> pieces;
  for (const Range range : found->second.stored_within({0, found->second.length()}))
    std::ranges::copy(store::split_range(id, range, scratch.size()), std::back_inserter(pieces));
  for (const store::Extent& piece : pieces) {
    const Result<uint64_t> read = co_await scrub_piece(piece, scratch.first(piece.length));
    if (!read && read.code() != ESTALE) {
      beyond_repair_.warn(fmt::format("scrubbing cannot repair {}: {}",
                                      store::SegmentFiles::name_of(id), read.error().message));
    }
    co_await throttle(read ? *read : piece.length);
  }
}

Async<uint64_t> Scrubber::scrub_piece(const store::Extent& piece, ByteSpan scratch) {
  if (rpc_.epoch() == Epoch{}) co_return fail(ESTALE);
  const store::ExtentRead wanted{piece, scratch};
  Status read = co_await store_.read_stored(wanted);
  if (!read && read.code() != ESTALE && is_protected(piece.segment)) {
    CO_TRY(co_await repairer_.repair(piece));
    read = co_await store_.read_stored(wanted);
  }
  CO_TRY(read);
  const std::vector<uint32_t> expected = store::checksum_blocks(piece.offset, scratch);
  const ChecksumReplica request{rpc_.self(), piece};
  const std::vector<NodeId> nodes = rpc_.member(rpc_.self()).replica_set;
  uint64_t read_bytes = piece.length;
  for (const NodeId node : nodes) {
    if (!has_replica(node, piece)) continue;
    const auto found = co_await rpc_.call(node, request);
    read_bytes += piece.length;
    if (!found || !has_replica(node, piece)) continue;
    for (const store::Extent& block : store::differing_blocks(piece, expected, *found)) {
      // It may have been punched out meanwhile.
      if (store_.segments().at(block.segment).stored_within(range_of(block)).empty()) continue;
      repairer_.note_repair(block.length);
      mirror_.resend(node, block);
    }
  }
  co_return read_bytes;
}

bool Scrubber::has_replica(NodeId holder, const store::Extent& piece) const {
  return store_.segments().contains(piece.segment) && !stripes_.needs_no_replicas(piece.segment) &&
         sent_length(replicas_, holder, piece.segment) >= range_of(piece).end;
}

Task<> Scrubber::scrub_parity(const store::Extent& unit, ByteSpan scratch) {
  const std::vector<store::Extent> pieces =
      store::split_range(unit.segment, range_of(unit), scratch.size());
  for (const store::Extent& piece : pieces) {
    // This fails if the stripe has gone, or if its data is unreachable or has yet to be repaired.
    const auto scrubbed = co_await codec_.scrub(piece, scratch.first(piece.length));
    if (scrubbed) {
      for (const store::Extent& block : scrubbed->repaired) repairer_.note_repair(block.length);
    }
    co_await throttle(scrubbed ? scrubbed->read_bytes : piece.length);
  }
}

Task<> Scrubber::throttle(uint64_t bytes) {
  return sleep_for(clock_, Duration(bytes * 1'000'000'000 / config_.bytes_per_second));
}

}  // namespace cistern::replication
