#include "bbd/worker/replication/repairer.hpp"

#include "bbd/worker/replication/protocol.hpp"
#include "common/system/io_buffer.hpp"

namespace cistern::replication {
namespace {

using store::Extent;
using store::kBlockBytes;

/// A replica that is unreachable cannot be told from one that is damaged too, so the repairer tries
/// this many times before it gives up.
constexpr uint32_t kMaxFailedRounds = 100;

}  // namespace

Repairer::Repairer(Clock& clock, fabric::Rpc& rpc, store::Store& store,
                   const ReplicaStates& replicas, const StripeTable& stripes, StripeCodec& codec)
    : rpc_(rpc),
      store_(store),
      replicas_(replicas),
      stripes_(stripes),
      codec_(codec),
      repair_ended_(clock),
      missing_rounds_(clock, [this] { return restore_missing_once(); }) {}

void Repairer::restore_missing() {
  std::ranges::copy(store_.take_missing(), std::back_inserter(missing_));
  if (!missing_.empty()) missing_rounds_.note_change();
}

uint64_t Repairer::missing_bytes() const {
  uint64_t total = 0;
  for (const Extent& extent : missing_) total += extent.length;
  return total;
}

Async<> Repairer::restore_missing_once() {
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
  if (outcome) outcome = co_await store_.sync();
  if (observer_) observer_();
  if (outcome || ++failed_rounds_ < kMaxFailedRounds) co_return outcome;
  log::warn("missing segments cannot be replaced: {}", outcome.error().message);
  co_return kDone;
}

Async<> Repairer::repair(const Extent& extent) {
  const auto segment = store_.segments().find(extent.segment);
  if (segment == store_.segments().end()) co_return fail(ESTALE);
  const std::vector<Extent> pieces = store::split_range(
      extent.segment, segment->second.blocks_around(range_of(extent)), fabric::kMaxDataBytes);
  for (const Extent& piece : pieces) CO_TRY(co_await repair_exclusively(piece));
  co_return kDone;
}

/// After a failover, readers, the mirror and the stripes all want the same pieces at once. Only the
/// first rebuilds a piece, and the others then find it sound.
Async<> Repairer::repair_exclusively(const Extent& piece) {
  const std::pair key(piece.segment, piece.offset / fabric::kMaxDataBytes);
  while (!under_repair_.insert(key).second) co_await repair_ended_.wait();
  const Status repaired = co_await repair_piece(piece);
  under_repair_.erase(key);
  repair_ended_.notify_all();
  co_return repaired;
}

Async<> Repairer::repair_piece(const Extent& piece) {
  const IoBytes bytes(piece.length);
  const store::ExtentRead all{piece, bytes};
  Status read = co_await store_.read_stored(all);
  if (read) co_return kDone;
  const uint64_t first_length = std::min(piece.length, kBlockBytes);
  const store::ExtentRead start{piece.slice(0, first_length), all.into.first(first_length)};
  read = co_await store_.read_stored(start);
  if (!read && stripes_.is_in_stripe(piece.segment)) {  // All of it may have gone with its node.
    const Status rebuilt = co_await codec_.rebuild(piece);
    if (rebuilt) note_repair(piece.length);
    if (rebuilt) co_return kDone;
  }
  const std::vector<Extent> blocks =
      store::split_range(piece.segment, range_of(piece), kBlockBytes);
  for (const Extent& block : blocks) CO_TRY(co_await repair_block(block));
  co_return kDone;
}

void Repairer::note_repair(uint64_t bytes) {
  repaired_blocks_ += divide_up(bytes, kBlockBytes);
  repaired_.warn("missing or damaged blocks were repaired");
  if (observer_) observer_();
}

Async<> Repairer::repair_block(const Extent& block) {
  Bytes bytes(block.length);
  const store::ExtentRead wanted{block, bytes};
  Status whole = co_await store_.read_stored(wanted);
  if (whole || whole.code() == ESTALE) co_return kDone;  // Sound, or no longer wanted.
  whole = co_await codec_.rebuild(block);
  const std::vector<NodeId> nodes = rpc_.member(rpc_.self()).replica_set;
  for (auto node = nodes.begin(); !whole && node != nodes.end(); ++node)
    whole = co_await restore_from(*node, block);
  if (whole) note_repair(block.length);
  co_return whole;
}

/// If the block is still growing, the holder has only its start, and cannot return all of it. That
/// start is still worth having, since our own block may be damaged only there. So this asks for the
/// whole block, then for as much as was sent to the holder, and then for as much as was synced.
Async<> Repairer::restore_from(NodeId holder, const Extent& block) {
  ReadReplicaUnchecked request{rpc_.self(), block};
  auto replica = co_await rpc_.call(holder, request);
  const uint64_t sent = sent_length(replicas_, holder, block.segment);
  if (!replica && sent > block.offset && sent < range_of(block).end) {
    request.extent.length = sent - block.offset;
    replica = co_await rpc_.call(holder, request);
  }
  if (const auto start = store_.synced_start(block); !replica && start) {
    request.extent = *start;
    replica = co_await rpc_.call(holder, request);
  }
  if (!replica) co_return fail(EIO, "no replica of it can be read");
  co_return co_await store_.restore(block, *replica);
}

}  // namespace cistern::replication
