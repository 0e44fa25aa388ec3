#include "bbd/worker/cache/lazy/evictor.hpp"

#include <algorithm>
#include <set>

#include "bbd/worker/replication/stripe_protocol.hpp"

namespace cistern::lazy {
namespace {

constexpr size_t kMinToPrune = 4096;
constexpr size_t kChunksPerEviction = 16'384;
constexpr uint64_t kMaxStepBytes = 256 * kMiB;

}  // namespace

Evictor::Evictor(metadata::Shard& shard, Service& service, uint64_t chunk_bytes,
                 uint64_t capacity_bytes)
    : shard_(shard),
      chunk_bytes_(chunk_bytes),
      step_bytes_(std::max(chunk_bytes, std::min(capacity_bytes / 16, kMaxStepBytes))) {
  service.add(this, &Evictor::evict);
}

void Evictor::recover() {
  for (const auto& entry : shard_.state().sources.by_path()) note_file(entry.second);
}

void Evictor::note_chunk(Chunk chunk) {
  if (stored_in(chunk).empty()) return;
  chunks_.push_back(chunk);
  if (chunks_.size() < prune_at_) return;
  std::set<Chunk> seen;
  std::erase_if(chunks_,
                [&](Chunk old) { return stored_in(old).empty() || !seen.insert(old).second; });
  prune_at_ = kMinToPrune + (2 * chunks_.size());
}

void Evictor::note_file(InodeId inode) {
  const metadata::Source* source = shard_.state().sources.find(inode);
  if (source == nullptr || !source->cached) return;
  uint64_t next = 0;
  shard_.state().inodes.at(inode).extents.visit(
      0, source->size, [&](const metadata::Mapping& mapping) {
        if (metadata::is_unstaged(mapping)) return true;
        next = std::max(next, mapping.offset / chunk_bytes_ * chunk_bytes_);
        for (; next < mapping.end(); next += chunk_bytes_) note_chunk({inode, next});
        return true;
      });
}

metadata::Shard::Pin Evictor::pin(InodeId inode) {
  std::erase_if(pins_, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<InodeId> file_pin = pins_[inode].lock();
  if (!file_pin) pins_[inode] = file_pin = std::make_shared<InodeId>(inode);
  return file_pin;
}

std::vector<metadata::Mapping> Evictor::stored_in(Chunk chunk) const {
  std::vector<metadata::Mapping> stored;
  const metadata::Source* source = shard_.state().sources.find(chunk.inode);
  if (source == nullptr || !source->cached) return stored;
  const uint64_t end = std::min(chunk.offset + chunk_bytes_, source->size);
  shard_.state().inodes.at(chunk.inode).extents.visit(chunk.offset, end, [&](const auto& mapping) {
    if (!metadata::is_unstaged(mapping)) stored.push_back(mapping);
    return true;
  });
  return stored;
}

Async<uint64_t> Evictor::evict(const Evict& /*request*/) {
  metadata::Changes changes;
  std::set<Chunk> taken;
  uint64_t bytes = 0;
  for (size_t left = chunks_.size();
       left > 0 && bytes < step_bytes_ && taken.size() < kChunksPerEviction; --left) {
    const Chunk chunk = chunks_.front();
    chunks_.pop_front();
    if (const auto file_pin = pins_.find(chunk.inode);
        file_pin != pins_.end() && !file_pin->second.expired()) {
      chunks_.push_back(chunk);
      continue;
    }
    if (!taken.insert(chunk).second) continue;
    for (const metadata::Mapping& mapping : stored_in(chunk)) {
      const metadata::Attributes& file = shard_.state().inodes.at(chunk.inode).attributes;
      changes.emplace_back(metadata::PutExtent{
          chunk.inode, metadata::unstaged(file, mapping.offset, mapping.end())});
      bytes += mapping.extent.length;
    }
  }
  if (changes.empty()) co_return uint64_t{0};
  auto recorded = shard_.record_durably(changes, {});
  CO_TRY(co_await recorded);
  co_return bytes;
}

Task<bool> evict_everywhere(fabric::Rpc& rpc) {
  const Evict request;
  const auto evicted = co_await rpc.call_all(request);
  if (!evicted || std::ranges::max(*evicted) == 0) co_return false;
  const replication::ReclaimStripeSpace pinned_bytes;
  std::ignore = co_await rpc.call_all(pinned_bytes);
  co_return true;
}

}  // namespace cistern::lazy
