// How a block that fails its checksum is put right, from its stripe or from a copy; and how a copy
// that has gone bad is found.
#include "bbd/worker/replication/mirror.hpp"

namespace cistern::replication {

using store::Extent;
using store::kBlockBytes;

/// A copy that is out of reach looks like one that is damaged too.
constexpr uint32_t kMaxReplacementRounds = 100;

Async<> Mirror::replace_missing() {
  Status outcome = kDone;
  const std::vector<Extent> missing = missing_;
  for (const Extent& extent : missing) {
    const Status repaired = co_await repair(extent);
    if (repaired || repaired.code() == ESTALE) {
      std::erase(missing_, extent);
    } else {
      outcome = repaired;
    }
  }
  const store::Sync replaced{false};
  if (outcome) outcome = status_of(co_await store_.sync(replaced));
  if (observer_) observer_();
  if (outcome || ++replacements_tried_ < kMaxReplacementRounds) co_return outcome;
  log::warn("missing segments cannot be replaced: {}", outcome.error().message);
  co_return kDone;
}

Async<> Mirror::repair(const Extent& extent) {
  const auto segment = store_.segments().find(extent.segment);
  if (segment == store_.segments().end()) co_return fail(ESTALE);
  const std::vector<Extent> pieces = store::cut_up(
      extent.segment, segment->second.blocks_around(range_of(extent)), fabric::kMaxDataBytes);
  for (const Extent& piece : pieces) CO_TRY(co_await repair_in_turn(piece));
  co_return kDone;
}

/// After a loss, readers, new copies and the heir's own rebuilding all want the same pieces at
/// once.
Async<> Mirror::repair_in_turn(const Extent& piece) {
  const std::pair place(piece.segment, piece.offset / fabric::kMaxDataBytes);
  while (!under_repair_.insert(place).second) co_await repair_ended_.wait();
  const Status repaired = co_await repair_piece(piece);
  under_repair_.erase(place);
  repair_ended_.notify_all();
  co_return repaired;
}

Async<> Mirror::repair_piece(const Extent& piece) {
  Bytes bytes(piece.length);
  const store::ExtentRead all{piece, bytes};
  Status read = co_await store_.read_stored(all);
  if (read) co_return kDone;
  const uint64_t first_length = std::min(piece.length, kBlockBytes);
  const store::ExtentRead start{piece.slice(0, first_length), all.into.first(first_length)};
  read = co_await store_.read_stored(start);
  if (!read && parity_->is_in_stripe(piece.segment)) {  // All of it may have gone with its node.
    const Status rebuilt = co_await parity_->rebuild(piece);
    if (rebuilt) note_repair(piece.length);
    if (rebuilt) co_return kDone;
  }
  const std::vector<Extent> blocks = store::cut_up(piece.segment, range_of(piece), kBlockBytes);
  for (const Extent& block : blocks) CO_TRY(co_await repair_block(block));
  co_return kDone;
}

Async<uint64_t> Mirror::scrub(const Extent& piece, ByteSpan room) {
  if (rpc_.epoch() == Epoch{}) co_return fail(ESTALE);
  const store::ExtentRead wanted{piece, room};
  Status read = co_await store_.read_stored(wanted);
  if (!read && read.code() != ESTALE && is_protected(piece.segment)) {
    CO_TRY(co_await repair(piece));
    read = co_await store_.read_stored(wanted);
  }
  CO_TRY(read);
  const std::vector<uint32_t> expected = store::checksum_blocks(piece.offset, room);
  const ChecksumReplica request{rpc_.self(), piece};
  const std::vector<NodeId> nodes = rpc_.member(rpc_.self()).replica_set;
  uint64_t read_bytes = piece.length;
  for (const NodeId node : nodes) {
    if (!has_copied(node, piece)) continue;
    const auto found = co_await rpc_.call(node, request);
    read_bytes += piece.length;
    if (!found || !has_copied(node, piece)) continue;
    for (const Extent& block : store::differing_blocks(piece, expected, *found)) {
      // It may have been punched out meanwhile.
      if (store_.segments().at(block.segment).stored_within(range_of(block)).empty()) continue;
      replicas_[node].corrupt.push_back(block);
      note_repair(block.length);
      data_rounds_.note_change();
    }
  }
  co_return read_bytes;
}

/// And the copy is still wanted.
bool Mirror::has_copied(NodeId node, const Extent& piece) const {
  const auto replica_holder = replicas_.find(node);
  if (replica_holder == replicas_.end() || !store_.segments().contains(piece.segment) ||
      parity_->needs_no_replicas(piece.segment))
    return false;
  const auto copied = replica_holder->second.copied.find(piece.segment);
  return copied != replica_holder->second.copied.end() && copied->second >= range_of(piece).end;
}

void Mirror::note_repair(uint64_t bytes) {
  repaired_blocks_ += divide_up(bytes, kBlockBytes);
  repaired_.warn("missing or damaged blocks were repaired");
  if (observer_) observer_();
}

Async<> Mirror::repair_block(const Extent& block) {
  Bytes bytes(block.length);
  const store::ExtentRead wanted{block, bytes};
  Status whole = co_await store_.read_stored(wanted);
  if (whole || whole.code() == ESTALE) co_return kDone;  // Sound, or no longer wanted.
  whole = co_await parity_->rebuild(block);
  const std::vector<NodeId> nodes = rpc_.member(rpc_.self()).replica_set;
  for (auto node = nodes.begin(); !whole && node != nodes.end(); ++node)
    whole = co_await restore_from(*node, block);
  if (whole) note_repair(block.length);
  co_return whole;
}

/// A block that is still growing has been copied only in part, and the damage may be in that part.
Async<> Mirror::restore_from(NodeId replica_holder, const Extent& block) {
  ReadReplicaUnchecked request{rpc_.self(), block};
  auto copy = co_await rpc_.call(replica_holder, request);
  const Lengths& lengths = replicas_[replica_holder].copied;
  const uint64_t copied = lengths.contains(block.segment) ? lengths.at(block.segment) : 0;
  if (!copy && copied > block.offset && copied < range_of(block).end) {
    request.extent.length = copied - block.offset;
    copy = co_await rpc_.call(replica_holder, request);
  }
  if (const auto start = store_.synced_start(block); !copy && start) {
    request.extent = *start;
    copy = co_await rpc_.call(replica_holder, request);
  }
  if (!copy) co_return fail(EIO, "it has no copy within reach");
  co_return co_await store_.restore(block, *copy);
}

}  // namespace cistern::replication
