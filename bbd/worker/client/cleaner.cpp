#include "bbd/worker/client/cleaner.hpp"

#include <algorithm>

#include "bbd/worker/metadata/extent_map.hpp"
#include "common/runtime/log.hpp"
#include "common/system/io_buffer.hpp"

namespace cistern::client {
namespace {

using metadata::Use;

constexpr uint64_t kMaxStepBytes = 16 * kMiB;
constexpr size_t kInodesPerRequest = 8192;
/// A segment is skipped once writers have replaced bytes that were about to move this many times.
constexpr int kMaxRaces = 16;
/// After a failure that took kSlowFailure or longer, the cleaner pauses for kBackoff.
constexpr Duration kSlowFailure = 2s;
constexpr Duration kBackoff = 10s;

/// Cuts uses into steps of at most `step_bytes`.
std::vector<std::vector<Use>> into_steps(const std::vector<Use>& uses, uint64_t step_bytes) {
  std::vector<std::vector<Use>> steps;
  uint64_t room = 0;
  for (const auto& [inode, whole] : uses) {
    for (uint64_t at = whole.offset; at < whole.end();) {
      if (room == 0) {
        steps.emplace_back();
        room = step_bytes;
      }
      const metadata::Mapping part = clip(whole, at, at + room);
      steps.back().push_back({inode, part});
      room -= part.extent.length;
      at = part.end();
    }
  }
  return steps;
}

}  // namespace

std::vector<metadata::FindUses> find_uses_requests(SegmentId segment,
                                                   const std::vector<InodeId>& owners) {
  std::vector<metadata::FindUses> requests;
  for (const InodeId owner : owners) {
    if (requests.empty() || requests.back().inodes.size() == kInodesPerRequest ||
        metadata::shard_of(requests.back().inodes.front()) != metadata::shard_of(owner)) {
      requests.push_back({segment});
    }
    requests.back().inodes.push_back(owner);
  }
  return requests;
}

Async<std::vector<store::Extent>> find_extents(fabric::Rpc& rpc, metadata::FindUses request) {
  for (std::vector<store::Extent> extents;;) {
    CO_TRY_LET(found, co_await rpc.call(metadata::shard_of(request.inodes.front()), request));
    const std::vector<Use>& uses = found.uses;
    std::ranges::copy(found.retained, std::back_inserter(extents));
    for (const Use& use : uses) extents.push_back(use.mapping.extent);
    if (uses.size() < metadata::kMappingsPerReply) co_return extents;
    request.inodes.erase(request.inodes.begin(),
                         std::ranges::find(request.inodes, uses.back().inode));
    request.offset = uses.back().mapping.end();
  }
}

Cleaner::Cleaner(Clock& clock, fabric::Rpc& rpc, replication::ProtectedStore& store)
    : clock_(clock), rpc_(rpc), protected_store_(store), store_(store.local()), lock_(clock, 1) {
  store_.on_needs_cleaning([this] { return clean(); });
}

Task<> Cleaner::clean() {
  const Semaphore::Permit lock = co_await lock_.acquire();
  for (std::set<SegmentId> tried;
       store_.quota().needs_cleaning() && clock_.now() >= backoff_until_;) {
    const std::optional<SegmentId> victim = choose_victim(tried);
    if (!victim) break;
    tried.insert(*victim);
    store_.close_segment(*victim);
    const Instant start = clock_.now();
    const Status evacuated = co_await evacuate(*victim);
    if (evacuated || evacuated.code() == ESTALE) continue;
    log::warn("a segment cannot be cleaned: {}", evacuated.error().message);
    // A quick failure, as on a damaged block, does not mean that the next segment will fail too.
    if (clock_.now() - start >= kSlowFailure) backoff_until_ = clock_.now() + kBackoff;
  }
}

/// Bytes that no file uses yet, since their write is still on its way to the shard, stay behind.
std::optional<SegmentId> Cleaner::choose_victim(const std::set<SegmentId>& tried) const {
  std::optional<SegmentId> victim;
  double largest = 0;
  for (const auto& [id, segment] : store_.segments()) {
    if (store::is_unwritten(id) || segment.is_dead() || store_.pins().is_pinned(id) ||
        tried.contains(id))
      continue;
    const double share =
        static_cast<double>(segment.dead_bytes()) / static_cast<double>(segment.footprint());
    if (share > largest) std::tie(victim, largest) = std::pair(id, share);
  }
  return victim;
}

Async<> Cleaner::evacuate(SegmentId victim) {
  const std::vector<metadata::FindUses> requests =
      find_uses_requests(victim, store_.segments().at(victim).owners());
  for (const metadata::FindUses& request : requests) {
    CO_TRY(co_await move_all(metadata::shard_of(request.inodes.front()), request));
  }
  co_return kDone;
}

Async<> Cleaner::move_all(NodeId shard, const metadata::FindUses& request) {
  for (int races = 0;;) {
    CO_TRY_LET(found, co_await rpc_.call(shard, request));
    const std::vector<Use>& uses = found.uses;
    bool finished = uses.size() < metadata::kMappingsPerReply;
    const auto steps = into_steps(uses, std::min(store_.quota().room_for_cleaner(), kMaxStepBytes));
    for (const std::vector<Use>& step : steps) {
      const Status moved = co_await move(shard, step);
      if (moved) continue;
      if (moved.code() != ESTALE || ++races == kMaxRaces) co_return moved;
      finished = false;
      break;
    }
    if (finished) co_return kDone;
  }
}

Async<> Cleaner::move(NodeId shard, std::span<const Use> uses) {
  size_t length = 0;
  for (const Use& use : uses) length += use.mapping.extent.length;
  const IoBytes bytes(length);
  store::Append append{bytes.shared()};
  std::vector<store::ExtentRead> wanted;
  ByteSpan rest = bytes;
  for (const auto& [inode, mapping] : uses) {
    wanted.push_back({mapping.extent, rest.first(mapping.extent.length)});
    rest = rest.subspan(mapping.extent.length);
    if (append.owners.empty() || append.owners.back() != inode) append.owners.push_back(inode);
  }
  CO_TRY(co_await protected_store_.read(wanted));

  store::Release copies;
  Status copied = kDone;
  while (copied && !append.bytes.empty()) {
    const auto copy = co_await store_.append_moved(append);
    copied = status_of(copy);
    if (copy) append.bytes = append.bytes.subspan(copies.extents.emplace_back(*copy).length);
  }
  const store::MakeDurable make_durable{copies.extents};
  if (copied) {
    const auto losses = co_await rpc_.call(rpc_.self(), make_durable);
    copied =
        losses && !losses->empty() ? fail(EIO, "relocated bytes are corrupt") : status_of(losses);
  }
  if (!copied) {
    std::ignore = co_await store_.release(copies);
    co_return copied;
  }

  metadata::Relocate request;
  auto copy = copies.extents.begin();
  for (const auto& [inode, whole] : uses) {
    for (uint64_t at = whole.offset; at < whole.end();) {
      const metadata::Mapping part = clip(whole, at, at + copy->length);
      const uint64_t taken = part.extent.length;
      request.moves.push_back({{inode, part}, copy->slice(0, taken)});
      *copy = copy->slice(taken, copy->length - taken);
      if (copy->length == 0) ++copy;
      at = part.end();
    }
  }
  co_return co_await rpc_.call(shard, request);
}

}  // namespace cistern::client
