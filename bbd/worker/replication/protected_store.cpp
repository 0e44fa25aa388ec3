#include "bbd/worker/replication/protected_store.hpp"

namespace cistern::replication {
namespace {

using store::Extent;
using store::Loss;

/// Adds a loss for each part of `extents` that lies in `bad`.
void note_overlaps(const Extent& bad, std::span<const Extent> extents, std::vector<Loss>& losses) {
  for (uint32_t index = 0; index < extents.size(); ++index) {
    const uint64_t begin = std::max(bad.offset, extents[index].offset);
    const uint64_t end = std::min(range_of(bad).end, range_of(extents[index]).end);
    if (extents[index].segment == bad.segment && begin < end)
      losses.push_back({index, {bad.segment, begin, end - begin}});
  }
}

}  // namespace

Async<> ProtectedStore::read(std::span<const store::ExtentRead> wanted) {
  Status read = co_await store_.read(wanted);
  if (read || read.code() == ESTALE) co_return read;
  if (has_peers()) {
    for (const store::ExtentRead& one : wanted) {
      if (is_protected(one.extent.segment)) std::ignore = co_await repairer_.repair(one.extent);
    }
    read = co_await store_.read(wanted);
  }
  if (read || read.code() == ESTALE) co_return read;
  const Error error = read.error().within(fmt::format("worker {}", raw(rpc_.self())));
  log::warn("{}", error.message);
  co_return error;
}

Async<store::SyncOutcome> ProtectedStore::sync(const store::Sync& request) {
  const bool replicating = has_peers() && request.protect;
  CO_TRY_LET(watermarks, co_await store_.sync_files(replicating));
  Status replicated = kDone;
  if (replicating &&
      std::ranges::any_of(watermarks, is_protected<SegmentId>, &store::Synced::segment))
    replicated = co_await mirror_.catch_up();
  std::set<SegmentId> damaged;
  for (const Extent& block : mirror_.damaged()) damaged.insert(block.segment);
  // A protected segment's watermark also tells a later process what the replica holders have.
  std::erase_if(watermarks, [&](const store::Synced& synced) {
    return damaged.contains(synced.segment) ||
           (is_protected(synced.segment) && !(request.protect && replicated));
  });
  CO_TRY(co_await store_.commit_watermarks(watermarks));
  CO_TRY(replicated);
  co_return store::SyncOutcome{.has_damage = request.protect && !damaged.empty()};
}

Async<std::vector<Loss>> ProtectedStore::make_durable(const store::MakeDurable& request) {
  const std::function<bool(SegmentId)> may_be_torn = [this](SegmentId segment) {
    return store::primary_of(segment) == rpc_.self() && store::predates_crash(rpc_, segment);
  };
  store::Store::Repair repair;
  if (has_peers()) repair = std::bind_front(&Repairer::repair, &repairer_);
  std::vector<Loss> losses = co_await store_.find_losses(request.extents, may_be_torn, repair);

  bool unsynced = false;
  store::Sync sync_request{.protect = false};
  for (const Extent& extent : request.extents) {
    const auto found = store_.segments().find(extent.segment);
    if (found == store_.segments().end()) continue;
    unsynced = unsynced || may_be_torn(extent.segment) ||
               found->second.synced().length < range_of(extent).end;
    sync_request.protect = sync_request.protect || is_protected(extent.segment);
  }
  if (unsynced) CO_TRY(co_await sync(sync_request));
  // Another sync may have raised the watermarks, and not yet synced their records.
  CO_TRY(co_await store_.journal().sync());
  for (const Extent& bad : mirror_.damaged()) note_overlaps(bad, request.extents, losses);
  co_return losses;
}

}  // namespace cistern::replication
