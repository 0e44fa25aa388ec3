#include "bbd/worker/replication/mirror.hpp"

namespace cistern::replication {
namespace {

using store::Extent;
using store::kBlockBytes;

constexpr size_t kPiecesInFlight = 6;
constexpr size_t kFreesPerRequest = 16'384;
constexpr Duration kRetryInterval = 10s;

/// Removes as many elements from `from` as fit in one request, and returns them.
template <class T>
std::vector<T> take_some(std::vector<T>& from) {
  const auto first = from.end() - static_cast<ptrdiff_t>(std::min(from.size(), kFreesPerRequest));
  std::vector<T> taken(first, from.end());
  from.erase(first, from.end());
  return taken;
}

}  // namespace

Mirror::Mirror(const store::Device& device, fabric::Rpc& rpc, store::Store& store,
               ReplicaStates& replicas, const StripeTable& stripes, Repairer& repairer)
    : clock_(device.clock),
      pool_(device.pool),
      rpc_(rpc),
      store_(store),
      replicas_(replicas),
      stripes_(stripes),
      repairer_(repairer),
      index_(device.pool, rpc),
      journal_rounds_(device.clock, [this] { return ship_journals(); }),
      data_rounds_(device.clock, [this] { return ship_data(); }) {
  if (rpc.node_count() > 1)
    store.on_protected_change(std::bind_front(&Mirror::note_store_change, this));
}

void Mirror::ship(store::Journal& journal) {
  journals_.emplace_back(&journal, LogShipper(pool_, rpc_));
  if (rpc_.node_count() > 1) journal.replicate_with(journal_rounds_);
}

void Mirror::join() {
  for (store::Rounds* rounds : {&journal_rounds_, &data_rounds_}) {
    rounds->note_change();
    rounds->hurry();
  }
}

void Mirror::resend(NodeId holder, const Extent& block) {
  replicas_[holder].corrupt.push_back(block);
  data_rounds_.note_change();
}

std::vector<NodeId> Mirror::failover_candidates() const {
  if (rpc_.epoch() == Epoch{}) return {};
  std::vector<NodeId> candidates = rpc_.member(rpc_.self()).replica_set;
  std::erase_if(candidates, [this](NodeId node) {
    const auto has_reached = [node](const auto& log) { return log.second.has_reached(node); };
    return !std::ranges::all_of(journals_, has_reached) || !index_.has_reached(node);
  });
  return candidates;
}

uint64_t Mirror::exposed_bytes() const {
  return rpc_.epoch() == Epoch{} ? 0 : bytes_missing_on(rpc_.member(rpc_.self()).replica_set);
}

/// The failover target would be the first replica holder. This member cannot fill a new one.
bool Mirror::device_unwritable() const {
  if (rpc_.epoch() == Epoch{}) return false;
  const MemberInfo& self = rpc_.member(rpc_.self());
  const auto is_broken = [](const auto& log) { return log.first->is_broken(); };
  return self.retired && !self.replica_set.empty() && !store_.quota().has_unprotected_data() &&
         (store_.journal().is_broken() || std::ranges::any_of(journals_, is_broken)) &&
         bytes_missing_on(std::span(self.replica_set).first(1)) == 0;
}

uint64_t Mirror::bytes_missing_on(std::span<const NodeId> holders) const {
  uint64_t total = repairer_.missing_bytes();
  for (const Extent& block : damaged()) total += block.length;
  for (const auto& [id, segment] : store_.segments()) {
    const bool exposed = stripes_.is_exposed(id);
    if (!is_protected(id) || (stripes_.needs_no_replicas(id) && !exposed)) continue;
    uint64_t safe = holders.empty() || exposed ? 0 : segment.length();
    for (const NodeId node : holders) safe = std::min(safe, sent_length(replicas_, node, id));
    total += std::min(segment.length() - safe, segment.live_bytes());
  }
  return total;
}

void Mirror::note_store_change(std::span<const Extent> holes, bool urgent) {
  for (const NodeId node : rpc_.member(rpc_.self()).replica_set) {
    std::ranges::copy_if(holes, std::back_inserter(replicas_[node].holes),
                         [](const Extent& hole) { return is_protected(hole.segment); });
  }
  data_rounds_.note_change();
  if (urgent) data_rounds_.hurry();
}

Async<> Mirror::ship_journals() {
  const std::function<Async<>(NodeId)> each = [&](NodeId node) { return ship_journals_to(node); };
  co_return end_round(co_await for_each_replica_holder(clock_, rpc_, each));
}

Async<> Mirror::ship_journals_to(NodeId node) {
  for (auto& [journal, shipper] : journals_) {
    const store::JournalGeneration generation = journal->generation();
    CO_TRY(co_await shipper.ship(node, generation));
  }
  co_return kDone;
}

Async<> Mirror::ship_data() {
  CO_TRY(co_await store_.journal().flush());
  ++round_;
  Inventory inventory{store_.journal().generation()};
  if (retry_due_) inventory.retries = unreadable_blocks();
  for (const auto& [id, segment] : store_.segments()) {
    if (!is_protected(id) || stripes_.needs_no_replicas(id)) continue;
    inventory.lengths.emplace(id, segment.length());
    inventory.live_bytes += segment.live_bytes();
  }
  if (const std::optional<NodeId> failover_target = rpc_.member(rpc_.self()).failover_target) {
    const ReserveReplicaSpace reservation{rpc_.self(), numbers_.next(), inventory.live_bytes};
    const Status reserved = co_await rpc_.call(*failover_target, reservation);
    if (reserved.code() == EIO)
      co_return end_round(reserved);  // ENOSPC is ignored: the bytes are on that node already.
  }
  const std::function<Async<>(NodeId)> each = [&](NodeId node) { return update(node, inventory); };
  const Status updated = co_await for_each_replica_holder(clock_, rpc_, each);
  if (updated) review_unreadable(inventory.retries);
  co_return end_round(updated);
}

std::vector<Extent> Mirror::unreadable_blocks() const {
  std::vector<Extent> blocks;
  for (const auto& [block, round] : unreadable_) {
    const auto [id, offset] = block;
    const auto segment = store_.segments().find(id);
    if (segment == store_.segments().end() || stripes_.needs_no_replicas(id)) continue;
    const Range whole = segment->second.blocks_around({offset, offset + 1});
    for (const Range range : segment->second.stored_within(whole))
      blocks.push_back({id, range.begin, range.size()});
  }
  return blocks;
}

/// Blocks that a loss of power has torn are left out, since their writers have been told of that
/// loss.
std::vector<Extent> Mirror::damaged() const {
  std::vector<Extent> blocks = unreadable_blocks();
  std::erase_if(blocks,
                [this](const Extent& one) { return store::predates_crash(rpc_, one.segment); });
  for (Extent& block : blocks) {
    if (const auto start = store_.synced_start(block))
      block = block.slice(start->length, block.length - start->length);
  }
  return blocks;
}

/// Call it after a round that has reached every holder.
void Mirror::review_unreadable(std::span<const Extent> retried) {
  for (const Extent& block : retried) {
    const Block key(block.segment, block.offset);
    if (unreadable_.at(key) != round_) unreadable_.erase(key);
  }
  if (!retried.empty()) retry_due_ = false;
  if (unreadable_blocks().empty()) unreadable_.clear();
  if (unreadable_.empty() || retry_timer_ != TimerId{}) return;
  retry_timer_ = clock_.after(kRetryInterval, [this] {
    retry_timer_ = {};
    retry_due_ = true;
    data_rounds_.note_change();
  });
}

Status Mirror::end_round(Status round) {
  if (!round) failed_.warn("replicas are not up to date: " + round.error().message);
  if (observer_) observer_();
  return round;
}

Async<> Mirror::update(NodeId node, const Inventory& inventory) {
  ReplicaState& replica = replicas_[node];
  const Epoch incarnation = rpc_.member(node).since;
  if (replica.incarnation != incarnation) CO_TRY(co_await survey(node, replica));
  replica.incarnation = incarnation;
  CO_TRY(co_await prune(node, replica, inventory));
  if (replica.reserved_bytes != inventory.live_bytes) {
    const ReserveReplicaSpace reservation{rpc_.self(), numbers_.next(), inventory.live_bytes};
    replica.reserved_bytes.reset();
    CO_TRY(co_await rpc_.call(node, reservation));
    replica.reserved_bytes = reservation.bytes;
  }
  const bool filled = std::exchange(replica.unsynced, true) || replica.sent != inventory.lengths ||
                      !inventory.retries.empty() || !replica.corrupt.empty();
  CO_TRY(co_await fill(node, replica, inventory));
  const SyncReplica sync{rpc_.self()};
  if (filled) CO_TRY(co_await rpc_.call(node, sync));
  // A holder's new process has not synced what its previous process was sent.
  if (rpc_.member(node).since != incarnation) co_return fail(EIO, "a replica holder was restarted");
  replica.unsynced = false;
  co_return co_await index_.ship(node, inventory.log);
}

Async<> Mirror::survey(NodeId node, ReplicaState& replica) {
  const ListReplicaSegments request{rpc_.self(), numbers_.next()};
  CO_TRY_LET(listed, co_await rpc_.call(node, request));
  replica.sent.clear();
  replica.reserved_bytes.reset();
  for (const SegmentId id : listed.segments) {
    const auto own = store_.segments().find(id);
    const bool trusted =
        listed.complete && own != store_.segments().end() && !stripes_.is_in_stripe(id);
    replica.sent[id] = trusted ? own->second.synced().length : 0;
  }
  co_return kDone;
}

Async<> Mirror::prune(NodeId node, ReplicaState& replica, const Inventory& inventory) {
  std::vector<SegmentId> dead;
  for (const auto& [id, length] : replica.sent) {
    if (!inventory.lengths.contains(id)) dead.push_back(id);
  }
  for (std::vector<Extent> holes = std::exchange(replica.holes, {});
       !dead.empty() || !holes.empty();) {
    const FreeReplicaSpace request{rpc_.self(), numbers_.next(), take_some(dead), take_some(holes)};
    for (const SegmentId id : request.dead)
      replica.sent[id] = 0;  // It may be freed even if the answer is lost.
    CO_TRY(co_await rpc_.call(node, request));
    for (const SegmentId id : request.dead) replica.sent.erase(id);
  }
  co_return kDone;
}

Async<> Mirror::fill(NodeId node, ReplicaState& replica, const Inventory& inventory) {
  Status outcome = kDone;
  Semaphore in_flight(clock_, kPiecesInFlight);
  Gate sending(clock_);
  for (const auto& [id, length] : inventory.lengths) {
    const uint64_t sent = replica.sent[id];
    const auto segment = store_.segments().find(id);
    if (segment == store_.segments().end() || sent >= length) continue;
    // Start at a block boundary, since the last block was skipped if it had no live byte then.
    const std::vector<Range> ranges =
        segment->second.stored_within({store::round_down(sent), length});
    for (const Range range : ranges) {
      const std::vector<Extent> pieces = store::split_range(id, range, fabric::kMaxDataBytes);
      for (auto piece = pieces.begin(); outcome && piece != pieces.end(); ++piece) {
        Semaphore::Permit permit = co_await in_flight.acquire();
        sending.spawn(send_concurrently(node, *piece, std::move(permit), outcome));
      }
    }
  }
  std::vector<Extent> blocks =
      std::exchange(replica.corrupt, {});  // If this round fails, the next scrub finds them again.
  std::erase_if(blocks,
                [&](const Extent& one) { return !inventory.lengths.contains(one.segment); });
  blocks.insert(blocks.end(), inventory.retries.begin(), inventory.retries.end());
  for (const Extent& block : blocks) {
    Semaphore::Permit permit = co_await in_flight.acquire();
    if (outcome) sending.spawn(send_concurrently(node, block, std::move(permit), outcome));
  }
  co_await sending.join();
  if (outcome) replica.sent = inventory.lengths;
  co_return outcome;
}

Task<> Mirror::send_concurrently(NodeId node, Extent piece,
                                 [[maybe_unused]] Semaphore::Permit permit, Status& outcome) {
  Status sent = co_await send_piece(node, piece);
  if (sent.code() == ESTALE) {  // Some of its blocks are gone or damaged. The others are wanted.
    const std::vector<Extent> blocks =
        store::split_range(piece.segment, range_of(piece), kBlockBytes);
    for (const Extent& block : blocks) {
      sent = co_await send_piece(node, block);
      if (sent.code() == ESTALE) sent = kDone;
      if (!sent) break;
    }
  }
  if (outcome) outcome = sent;
}

/// Damage is never sent, since it might replace a good replica. ESTALE if the piece is to be left
/// out, or to be tried a block at a time.
Async<> Mirror::send_piece(NodeId node, const Extent& piece) {
  const fabric::Messenger::Filler filler = [&](ByteSpan into) { return read_piece(piece, into); };
  auto bulk_data = co_await rpc_.pack(piece.length, filler);
  if (!bulk_data && bulk_data.code() != ESTALE && piece.length <= kBlockBytes) {
    std::ignore = co_await repairer_.repair(piece);
    bulk_data = co_await rpc_.pack(piece.length, filler);
    if (!bulk_data && bulk_data.code() != ESTALE) {
      note_unreadable(piece, bulk_data.error());
      if (const auto start = store_.synced_start(piece))
        co_return co_await send_piece(node, *start);
    }
  }
  if (!bulk_data) co_return fail(ESTALE);
  const uint64_t whole_length =
      store_.is_whole(piece.segment) ? store_.segments().at(piece.segment).length() : 0;
  const WriteReplica request{rpc_.self(),           numbers_.next(), piece,
                             std::move(*bulk_data), whole_length,    end_of_run(piece)};
  co_return co_await rpc_.call(node, request);
}

/// Returns where the stored bytes that start with `piece` end.
uint64_t Mirror::end_of_run(const Extent& piece) const {
  const auto found = store_.segments().find(piece.segment);
  if (piece.length < store::kMinDirectBytes || found == store_.segments().end()) return 0;
  const std::vector<Range> runs =
      found->second.stored_within({piece.offset, found->second.length()});
  return runs.empty() ? 0 : runs.front().end;
}

Async<std::optional<uint32_t>> Mirror::read_piece(const Extent& piece, ByteSpan into) {
  const store::ExtentRead wanted{piece, into};
  const std::optional<uint32_t> checksum = store_.checksum_of(piece);
  CO_TRY(co_await store_.read_stored(wanted));
  co_return checksum;
}

void Mirror::note_unreadable(const Extent& block, const Error& cause) {
  unreadable_[{block.segment, store::round_down(block.offset)}] = round_;
  store_.close_segment(block.segment);  // Its watermark stops here, so no append may tear its end.
  left_out_.warn("a block cannot be replicated: " + cause.message);
}

}  // namespace cistern::replication
