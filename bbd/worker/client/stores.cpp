#include "bbd/worker/client/stores.hpp"

#include <algorithm>

#include "bbd/worker/metadata/mount_protocol.hpp"
#include "bbd/worker/metadata/protocol.hpp"
#include "bbd/worker/replication/stripe_protocol.hpp"

namespace cistern::client {

using fabric::Timeout;

namespace {

using fabric::kMaxDataBytes;
using store::Extent;

constexpr size_t kExtentsPerRead = 16'384;
/// A read that has no others beside it is asked for in strides of this size, so that the primary's
/// device, the link and this node all work at once.
constexpr uint64_t kLoneStrideBytes = 512 * kKiB;

}  // namespace

Async<Extent> Stores::send(NodeId peer, const store::Append& append) {
  if (peer == rpc_.self()) co_return co_await own().append(append);
  CO_TRY_LET(bytes,
             co_await rpc_.pack(append.bytes.first(std::min(append.bytes.size(), kMaxDataBytes))));
  const store::AppendRemotely request{rpc_.self(), std::move(bytes), append.owners,
                                      append.replacing};
  co_return co_await rpc_.call(peer, request);
}

template <class Request>
Async<Extent> Stores::spill(const Request& request) {
  Error failure = fail(ENOSPC);
  const uint32_t nodes = rpc_.node_count();
  const uint32_t first = spill_distance_;
  for (uint32_t tried = 0; tried < nodes; ++tried) {
    const uint32_t distance = (first + tried) % nodes;
    const NodeId peer{(raw(rpc_.home()) + distance) % nodes};
    if (peer == rpc_.self()) continue;
    const Epoch epoch = rpc_.epoch();
    const Result<Extent> extent = co_await send(peer, request);
    if (extent) {
      spill_distance_ = distance;
      note_spill(peer, epoch);
      co_return extent;
    }
    if (extent.code() == ENOSPC) continue;
    if (extent.code() != EIO) co_return extent;
    failure = extent.error();  // If it did store the bytes, its sweeper releases them.
  }
  co_return failure;
}

void Stores::note_spill(NodeId primary, Epoch epoch) {
  spilled_to_.try_emplace(primary, Spilled{epoch}).first->second.last = ++spills_;
}

Async<Extent> Stores::append(const std::vector<InodeId>& owners, const SharedBytes& bytes,
                             bool reserved) {
  const store::Append request{.bytes = bytes, .owners = owners, .reserved = reserved};
  Result<Extent> extent = fail(ENOSPC);
  if (own_ != nullptr) extent = co_await own().append(request);
  if (extent.code() != ENOSPC) co_return extent;
  co_return co_await spill(request);
}

Async<std::vector<Extent>> Stores::append_all(const std::vector<InodeId>& owners, SharedBytes bytes,
                                              bool reserved) {
  std::vector<Extent> extents;
  while (!bytes.empty()) {
    const auto extent = co_await append(owners, bytes, reserved);
    if (!extent) {
      for (const Extent& unused : extents) co_await release(unused);
      co_return extent.error();
    }
    extents.push_back(*extent);
    bytes = bytes.slice(extent->length);
  }
  co_return extents;
}

Async<Extent> Stores::reserve(InodeId owner, uint64_t length) {
  const store::Reserve request{length, owner};
  Result<Extent> extent = fail(ENOSPC);
  if (own_ != nullptr) extent = co_await own().reserve(request);
  if (extent.code() != ENOSPC) co_return extent;
  co_return co_await spill(request);
}

Async<Extent> Stores::append_in_place_of(const Extent& old, InodeId owner, ByteView bytes) {
  const NodeId primary = store::primary_of(old.segment);
  const store::Append request{
      bytes.first(std::min({bytes.size(), old.length, kMaxDataBytes})), {owner}, true};
  const Epoch epoch = rpc_.epoch();
  const auto extent = co_await send(primary, request);
  if (extent && primary != rpc_.self()) note_spill(primary, epoch);
  co_return extent;
}

Task<> Stores::release(const Extent& extent) {
  const store::Release request{{extent}};
  std::ignore = co_await rpc_.call(store::primary_of(extent.segment), request);
}

Task<bool> Stores::free_retained() {
  // Errors are ignored, since the caller tries its write again in any case.
  const metadata::FlushAll replaced_bytes;
  std::ignore = co_await rpc_.call_all(replaced_bytes);
  if (own_ == nullptr) std::ignore = co_await rpc_.call(rpc_.self(), replaced_bytes);
  const metadata::FreeRetained replaced_files;
  std::ignore = co_await rpc_.call_all(replaced_files);
  const replication::ReclaimStripeSpace pinned_bytes;
  std::ignore = co_await rpc_.call_all(pinned_bytes);
  if (!make_room_) co_return false;
  co_return co_await make_room_();
}

Async<> Stores::read(const metadata::Located& located, uint64_t offset, ByteSpan into) {
  const uint64_t stride = reads_under_way_++ == 0 ? kLoneStrideBytes : into.size();
  std::vector<store::ExtentRead> own;
  // Keyed by the primary, and by the stride of `into` that the reads fill.
  std::map<std::pair<NodeId, uint64_t>, std::vector<store::ExtentRead>> remote;
  std::vector<ByteSpan> holes;
  size_t filled = 0;
  for (const auto& [at, extent] : located.mappings) {
    if (store::is_unwritten(extent.segment)) continue;
    const size_t start = at - offset;
    if (filled < start) holes.push_back(into.subspan(filled, start - filled));
    filled = start + extent.length;
    const NodeId primary = store::primary_of(extent.segment);
    if (primary == rpc_.self()) {
      own.push_back({extent, into.subspan(start, extent.length)});
      continue;
    }
    for (const Extent& part : store::split_range(extent.segment, {start, filled}, stride)) {
      remote[{primary, part.offset / stride}].push_back(
          {extent.slice(part.offset - start, part.length), into.subspan(part.offset, part.length)});
    }
  }
  if (filled < into.size()) holes.push_back(into.subspan(filled));
  const auto zero_holes = [&] {
    for (const ByteSpan hole : holes) std::memset(hole.data(), 0, hole.size());
    return kDone;
  };
  if (!holes.empty()) co_await rpc_.lanes().run(zero_holes);

  Status outcome = kDone;
  Gate peers(clock_);
  for (const auto& [key, wanted] : remote) peers.spawn(read_from(key.first, wanted, outcome));
  co_await read_from(rpc_.self(), own, outcome);
  co_await peers.join();
  --reads_under_way_;
  co_return outcome;
}

Task<> Stores::read_from(NodeId node, std::span<const store::ExtentRead> wanted, Status& outcome) {
  while (outcome && !wanted.empty()) {
    const auto part = wanted.first(std::min(wanted.size(), kExtentsPerRead));
    auto reading = is_protected(part.front().extent.segment)
                       ? read_protected(node, part)
                       : read_primary(node, part, Timeout::kFull);
    const Status read = co_await reading;
    if (!read) outcome = read;
    wanted = wanted.subspan(part.size());
  }
}

Async<> Stores::read_protected(NodeId primary, std::span<const store::ExtentRead> wanted) {
  const Status read = co_await read_primary(primary, wanted, Timeout::kShort);
  if (read.code() != EIO && read.code() != ETIMEDOUT) co_return read;
  const std::vector<NodeId> replica_holders = rpc_.member(primary).replica_set;
  for (const NodeId replica_holder : replica_holders) {
    const Status from_replica = co_await read_replica(replica_holder, primary, wanted);
    if (from_replica) co_return kDone;
  }
  if (read.code() == EIO) co_return read;
  // The primary may come back, or fail over.
  co_return co_await read_primary(primary, wanted, Timeout::kFull);
}

Async<> Stores::read_primary(NodeId primary, std::span<const store::ExtentRead> wanted,
                             Timeout timeout) {
  if (primary == rpc_.self()) co_return co_await own_->read(wanted);
  if (relay_) co_return co_await relay_->read(primary, wanted, timeout);
  co_return co_await read_directly(rpc_, primary, wanted, timeout);
}

Async<> Stores::read_replica(NodeId replica_holder, NodeId primary,
                             std::span<const store::ExtentRead> wanted) {
  if (replica_holder == rpc_.self())
    co_return co_await replica_store_->read_checked(primary, wanted);
  const replication::ReadReplica request{primary, request_for(wanted)};
  CO_TRY_LET(bulk_data, co_await rpc_.try_call(replica_holder, request));
  co_return co_await unpack_into(rpc_, replica_holder, bulk_data, wanted, Timeout::kShort);
}

Async<> Stores::sync(bool protect, Epoch epoch) {
  const store::Sync request{protect};
  bool damage = false;
  const std::map<NodeId, Spilled> peers = spilled_to_;
  for (const auto& [node, spilled] : peers) {
    CO_TRY_LET(outcome, co_await rpc_.call(node, request));
    CO_TRY(rpc_.check_intact(node, epoch));
    damage = damage || outcome.has_damage;
    // A peer that has lost nothing of ours, and has nothing left to sync, no longer concerns us.
    const auto now = spilled_to_.find(node);
    if (protect && !outcome.has_damage && rpc_.check_intact(node, spilled.since) &&
        now != spilled_to_.end() && now->second.last == spilled.last) {
      spilled_to_.erase(now);
    }
  }
  if (own_ != nullptr) {
    CO_TRY_LET(outcome, co_await own_->sync(request));
    damage = damage || outcome.has_damage;
  }
  if (damage) co_return fail(kSomeDamage, "a block on a device went bad before it was replicated");
  co_return kDone;
}

Task<> Stores::finish_writes() {
  const uint64_t last = writes_begun_;
  while (!writing_.empty() && *writing_.begin() <= last) co_await written_.wait();
}

Async<store::Space> Stores::space() {
  const store::GetSpace request;
  CO_TRY_LET(shares, co_await rpc_.call_all(request));
  store::Space total;
  for (const store::Space& share : shares) {
    total.capacity_bytes += share.capacity_bytes;
    total.used_bytes += share.used_bytes;
  }
  co_return total;
}

}  // namespace cistern::client
