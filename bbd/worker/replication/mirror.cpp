#include "bbd/worker/replication/mirror.hpp"

#include "common/base/checksum.hpp"

namespace cistern::replication {
namespace {

using store::Extent;
using store::kBlockBytes;

constexpr size_t kPiecesInFlight = 6;
constexpr size_t kFreesPerRequest = 16'384;
constexpr Duration kRetryInterval = 10s;

/// Moves some of `from` into the result.
template <class T>
std::vector<T> take_some(std::vector<T>& from) {
  const auto first = from.end() - static_cast<ptrdiff_t>(std::min(from.size(), kFreesPerRequest));
  std::vector<T> taken(first, from.end());
  from.erase(first, from.end());
  return taken;
}

}  // namespace

Mirror::Mirror(const store::Device& device, fabric::Rpc& rpc, store::Store& store)
    : clock_(device.clock),
      rpc_(rpc),
      store_(store),
      pool_(device.pool),
      index_(device.pool, rpc),
      name_rounds_(device.clock, [this] { return ship_names(); }),
      data_rounds_(device.clock, [this] { return ship_data(); }),
      replacements_(device.clock, [this] { return replace_missing(); }) {
  if (rpc.node_count() > 1) store.set_guardian(*this);
}

void Mirror::ship(store::Journal& journal) {
  names_.emplace_back(&journal, LogShipper(pool_, rpc_));
  if (rpc_.node_count() > 1) journal.ship_by(name_rounds_);
}

void Mirror::join() {
  for (store::Rounds* rounds : {&name_rounds_, &data_rounds_}) {
    rounds->note_change();
    rounds->hurry();
  }
  std::ranges::copy(store_.take_missing(), std::back_inserter(missing_));
  if (!missing_.empty()) replacements_.note_change();
}

std::vector<NodeId> Mirror::failover_candidates() const {
  if (rpc_.epoch() == Epoch{}) return {};
  std::vector<NodeId> failover_candidates = rpc_.member(rpc_.self()).replica_set;
  std::erase_if(failover_candidates, [this](NodeId node) {
    const auto has_reached = [node](const auto& log) { return log.second.has_reached(node); };
    return !std::ranges::all_of(names_, has_reached) || !index_.has_reached(node);
  });
  return failover_candidates;
}

uint64_t Mirror::exposed_bytes() const {
  return rpc_.epoch() == Epoch{} ? 0 : bytes_missing_on(rpc_.member(rpc_.self()).replica_set);
}

/// Its heir would be its first partner. It can fill no new one.
bool Mirror::is_spent() const {
  if (rpc_.epoch() == Epoch{}) return false;
  const MemberInfo& self = rpc_.member(rpc_.self());
  const auto is_broken = [](const auto& log) { return log.first->is_broken(); };
  return self.retired && !self.replica_set.empty() && !store_.has_unprotected_data() &&
         (store_.journal().is_broken() || std::ranges::any_of(names_, is_broken)) &&
         bytes_missing_on(std::span(self.replica_set).first(1)) == 0;
}

uint64_t Mirror::bytes_missing_on(std::span<const NodeId> nodes) const {
  uint64_t total = 0;
  for (const Extent& extent : missing_) total += extent.length;
  for (const Extent& block : damaged()) total += block.length;
  for (const auto& [id, segment] : store_.segments()) {
    const bool exposed = parity_->is_exposed(id);
    if (!is_protected(id) || (parity_->needs_no_replicas(id) && !exposed)) continue;
    uint64_t safe = nodes.empty() || exposed ? 0 : segment.length();
    for (const NodeId node : nodes) {
      const auto replica_holder = replicas_.find(node);
      const bool begun =
          replica_holder != replicas_.end() && replica_holder->second.copied.contains(id);
      safe = std::min(safe, begun ? replica_holder->second.copied.at(id) : 0);
    }
    total += std::min(segment.length() - safe, segment.live_bytes());
  }
  return total;
}

void Mirror::note_change(std::span<const Extent> holes, bool large) {
  for (const NodeId node : rpc_.member(rpc_.self()).replica_set) {
    std::ranges::copy_if(holes, std::back_inserter(replicas_[node].holes),
                         [](const Extent& hole) { return is_protected(hole.segment); });
  }
  data_rounds_.note_change();
  if (large) data_rounds_.hurry();
  parity_->note_change();
}

Async<> Mirror::ship_names() {
  const std::function<Async<>(NodeId)> each = [&](NodeId node) { return ship_names_to(node); };
  co_return conclude(co_await for_each_replica_holder(clock_, rpc_, each));
}

Async<> Mirror::ship_names_to(NodeId node) {
  for (auto& [journal, shipper] : names_) {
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
    if (!is_protected(id) || parity_->needs_no_replicas(id)) continue;
    inventory.lengths.emplace(id, segment.length());
    inventory.live_bytes += segment.live_bytes();
  }
  if (const std::optional<NodeId> failover_target = rpc_.member(rpc_.self()).failover_target) {
    const ReserveReplicaSpace reserve_space{rpc_.self(), numbers_.next(), inventory.live_bytes};
    const Status reserved = co_await rpc_.call(*failover_target, reserve_space);
    if (reserved.code() == EIO)
      co_return conclude(reserved);  // With room or not, the bytes are there.
  }
  const std::function<Async<>(NodeId)> each = [&](NodeId node) { return update(node, inventory); };
  const Status updated = co_await for_each_replica_holder(clock_, rpc_, each);
  if (updated) review_unreadable(inventory.retries);
  co_return conclude(updated);
}

std::vector<Extent> Mirror::unreadable_blocks() const {
  std::vector<Extent> blocks;
  for (const auto& [block, round] : unreadable_) {
    const auto [id, offset] = block;
    const auto segment = store_.segments().find(id);
    if (segment == store_.segments().end() || parity_->needs_no_replicas(id)) continue;
    const Range whole = segment->second.blocks_around({offset, offset + 1});
    for (const Range range : segment->second.stored_within(whole))
      blocks.push_back({id, range.begin, range.size()});
  }
  return blocks;
}

/// What a loss of power has torn is left out: its writers have been told of that loss.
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

/// Comes after a round that has reached every partner.
void Mirror::review_unreadable(std::span<const Extent> retried) {
  for (const Extent& block : retried) {
    const Block place(block.segment, block.offset);
    if (unreadable_.at(place) != round_) unreadable_.erase(place);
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

Status Mirror::conclude(Status round) {
  if (!round) failed_.warn("copies are not up to date: " + round.error().message);
  if (observer_) observer_();
  return round;
}

Async<> Mirror::update(NodeId node, const Inventory& inventory) {
  ReplicaState& replica_holder = replicas_[node];
  const Epoch incarnation = rpc_.member(node).since;
  if (replica_holder.incarnation != incarnation) CO_TRY(co_await survey(node, replica_holder));
  replica_holder.incarnation = incarnation;
  CO_TRY(co_await prune(node, replica_holder, inventory));
  if (replica_holder.reserved_bytes != inventory.live_bytes) {
    const ReserveReplicaSpace reserve_space{rpc_.self(), numbers_.next(), inventory.live_bytes};
    replica_holder.reserved_bytes.reset();
    CO_TRY(co_await rpc_.call(node, reserve_space));
    replica_holder.reserved_bytes = reserve_space.bytes;
  }
  const bool filled = std::exchange(replica_holder.unsynced, true) ||
                      replica_holder.copied != inventory.lengths || !inventory.retries.empty() ||
                      !replica_holder.corrupt.empty();
  CO_TRY(co_await fill(node, replica_holder, inventory));
  const SyncReplica sync{rpc_.self()};
  if (filled) CO_TRY(co_await rpc_.call(node, sync));
  // A new process there has not synced what the last one was given.
  if (rpc_.member(node).since != incarnation) co_return fail(EIO, "a partner was restarted");
  replica_holder.unsynced = false;
  co_return co_await index_.ship(node, inventory.log);
}

Async<> Mirror::survey(NodeId node, ReplicaState& replica_holder) {
  const ListReplicaSegments request{rpc_.self(), numbers_.next()};
  CO_TRY_LET(copies, co_await rpc_.call(node, request));
  replica_holder.copied.clear();
  replica_holder.reserved_bytes.reset();
  for (const SegmentId id : copies.segments) {
    const auto own = store_.segments().find(id);
    const bool trusted =
        copies.complete && own != store_.segments().end() && !parity_->is_in_stripe(id);
    replica_holder.copied[id] = trusted ? own->second.synced().length : 0;
  }
  co_return kDone;
}

Async<> Mirror::prune(NodeId node, ReplicaState& replica_holder, const Inventory& inventory) {
  std::vector<SegmentId> dead;
  for (const auto& [id, length] : replica_holder.copied) {
    if (!inventory.lengths.contains(id)) dead.push_back(id);
  }
  for (std::vector<Extent> holes = std::exchange(replica_holder.holes, {});
       !dead.empty() || !holes.empty();) {
    const FreeReplicaSpace request{rpc_.self(), numbers_.next(), take_some(dead), take_some(holes)};
    for (const SegmentId id : request.dead)
      replica_holder.copied[id] = 0;  // Even if the answer is lost.
    CO_TRY(co_await rpc_.call(node, request));
    for (const SegmentId id : request.dead) replica_holder.copied.erase(id);
  }
  co_return kDone;
}

Async<> Mirror::fill(NodeId node, ReplicaState& replica_holder, const Inventory& inventory) {
  Status outcome = kDone;
  Semaphore room(clock_, kPiecesInFlight);
  Gate copies(clock_);
  for (const auto& [id, length] : inventory.lengths) {
    const uint64_t copied = replica_holder.copied[id];
    const auto segment = store_.segments().find(id);
    if (segment == store_.segments().end() || copied >= length) continue;
    // The start of the last block was passed over if all of that was dead then.
    const std::vector<Range> ranges =
        segment->second.stored_within({store::round_down(copied), length});
    for (const Range range : ranges) {
      const std::vector<Extent> pieces = store::cut_up(id, range, fabric::kMaxDataBytes);
      for (auto piece = pieces.begin(); outcome && piece != pieces.end(); ++piece) {
        Semaphore::Permit permit = co_await room.acquire();
        copies.spawn(copy_beside(node, *piece, std::move(permit), outcome));
      }
    }
  }
  std::vector<Extent> blocks =
      std::exchange(replica_holder.corrupt, {});  // Or the next scrub finds them.
  std::erase_if(blocks,
                [&](const Extent& one) { return !inventory.lengths.contains(one.segment); });
  blocks.insert(blocks.end(), inventory.retries.begin(), inventory.retries.end());
  for (const Extent& block : blocks) {
    Semaphore::Permit permit = co_await room.acquire();
    if (outcome) copies.spawn(copy_beside(node, block, std::move(permit), outcome));
  }
  co_await copies.join();
  if (outcome) replica_holder.copied = inventory.lengths;
  co_return outcome;
}

Task<> Mirror::copy_beside(NodeId node, Extent piece, [[maybe_unused]] Semaphore::Permit permit,
                           Status& outcome) {
  Status copied = co_await copy(node, piece);
  if (copied.code() == ESTALE) {  // Some of its blocks are gone or damaged. The others are wanted.
    const std::vector<Extent> blocks = store::cut_up(piece.segment, range_of(piece), kBlockBytes);
    for (const Extent& block : blocks) {
      copied = co_await copy(node, block);
      if (copied.code() == ESTALE) copied = kDone;
      if (!copied) break;
    }
  }
  if (outcome) outcome = copied;
}

/// Damage is never copied, since it might replace a good copy. ESTALE if the piece is to be left
/// out, or to be tried a block at a time.
Async<> Mirror::copy(NodeId node, const Extent& piece) {
  const fabric::Messenger::Filler filler = [&](ByteSpan into) { return read_piece(piece, into); };
  auto bulk_data = co_await rpc_.pack(piece.length, filler);
  if (!bulk_data && bulk_data.code() != ESTALE && piece.length <= kBlockBytes) {
    std::ignore = co_await repair(piece);
    bulk_data = co_await rpc_.pack(piece.length, filler);
    if (!bulk_data && bulk_data.code() != ESTALE) {
      note_unreadable(piece, bulk_data.error());
      if (const auto start = store_.synced_start(piece)) co_return co_await copy(node, *start);
    }
  }
  if (!bulk_data) co_return fail(ESTALE);
  const uint64_t whole_length =
      store_.is_whole(piece.segment) ? store_.segments().at(piece.segment).length() : 0;
  const WriteReplica request{rpc_.self(), numbers_.next(), piece, std::move(*bulk_data),
                             whole_length};
  co_return co_await rpc_.call(node, request);
}

Async<uint32_t> Mirror::read_piece(const Extent& piece, ByteSpan into) {
  const store::ExtentRead wanted{piece, into};
  CO_TRY(co_await store_.read_stored(wanted));
  co_return crc32c(into);
}

void Mirror::note_unreadable(const Extent& block, const Error& cause) {
  unreadable_[{block.segment, store::round_down(block.offset)}] = round_;
  store_.finish(block.segment);  // Its sync marks stop here, so no append may tear its end.
  left_out_.warn("a block cannot be copied: " + cause.message);
}

}  // namespace cistern::replication
