#include "bbd/worker/cache/lazy/fetcher.hpp"

#include <algorithm>
#include <bit>
#include <ranges>

#include "common/base/text.hpp"
#include "common/system/io_buffer.hpp"

namespace cistern::lazy {
namespace {

constexpr uint64_t kChunksAhead = 2;
constexpr size_t kMaxAhead = 64;
constexpr size_t kMaxReplacing = 16;
constexpr size_t kChangesPerRecord = 8192;
constexpr size_t kMaxFailuresListed = 10;
constexpr Duration kBypassWhenFull = 1s;

/// A chunk is large enough to be read efficiently, and small enough that a buffer holds many.
uint64_t chunk_for(uint64_t capacity_bytes) {
  return std::clamp(std::bit_floor(capacity_bytes / 16), 64 * kKiB, 4 * kMiB);
}

}  // namespace

Fetcher::Fetcher(Clock& clock, fabric::Rpc& rpc, metadata::Shard& shard, Loader& loader,
                 uint64_t capacity_bytes)
    : clock_(clock),
      rpc_(rpc),
      shard_(shard),
      loader_(loader),
      chunk_bytes_(chunk_for(capacity_bytes)),
      evictor_(shard, rpc.service(), chunk_bytes_, capacity_bytes),
      loaded_(clock) {
  shard.on_unstaged(std::bind_front(&Fetcher::load_and_pin, this));
  shard.on_lost_load(std::bind_front(&Fetcher::reload, this));
  rpc.service().add(this, &Fetcher::fetch);
  rpc.service().add(this, &Fetcher::note_unreadable);
  rpc.service().add(this, &Fetcher::refetch);
  rpc.service().add(this, &Fetcher::detach_paths);
  rpc.service().add(this, &Fetcher::count_unstaged);
  rpc.service().add(this, &Fetcher::list_failures);
}

/// Whatever is wrong with a source, the program gets EIO.
Async<Fetch::Reply> Fetcher::fetch(const Fetch& request) {
  const metadata::Mapping& mapping = request.mapping;
  const Fetch::Reply look_again;
  if (request.store_at && clock_.now() >= bypass_until_) {
    read_ahead({request.inode, mapping.offset / chunk_bytes_ * chunk_bytes_}, *request.store_at);
    const Status outcome =
        co_await load_range(request.inode, mapping.offset, mapping.end(), *request.store_at);
    if (outcome) co_return look_again;
    if (outcome.code() != ENOSPC) co_return Error{EIO, outcome.error().message};
    bypass_until_ = clock_.now() + kBypassWhenFull;
  }
  const metadata::Source* source = shard_.state().sources.find(request.inode);
  if (source == nullptr || !next_unstaged(request.inode, mapping.offset, mapping.end()) ||
      mapping != unstaged(shard_.state().inodes.at(request.inode).attributes, mapping.offset,
                          mapping.end())) {
    co_return look_again;
  }
  co_return Fetch::Reply(*source);
}

Status Fetcher::note_unreadable(const NoteUnreadable& request) {
  if (request.outcome || has_lost_source(request.item)) return kDone;
  note_failure(request.item.inode, request.outcome.error());
  return Error{EIO, request.outcome.error().message};
}

/// The stored extents stay until their replacements are stored, since their node may only be slow.
Async<Bytes> Fetcher::refetch(const Refetch& request) {
  const metadata::Source* source = shard_.state().sources.find(request.inode);
  if (source == nullptr) co_return fail(ENOENT);
  const metadata::Attributes& file = shard_.state().inodes.at(request.inode).attributes;
  if (file.contents_ns != request.contents_ns) co_return fail(ESTALE);
  const LoadItem item{request.inode, *source,
                      unstaged(file, request.range.begin, request.range.end)};
  Bytes bytes(item.mapping.extent.length);
  const Status read = co_await loader_.read_through(item, bytes);
  if (!read) note_failure(item.inode, read.error());
  CO_TRY(read);
  if (replacing_ < kMaxReplacing) detach(replace_stored(item, bytes));
  co_return bytes;
}

/// A failure is ignored: the next reader goes to the source again.
Task<> Fetcher::replace_stored(LoadItem read, Bytes bytes) {
  if (has_lost_source(read)) co_return;
  std::vector<LoadItem> items;
  Bytes packed;
  const metadata::ExtentMap& extents = shard_.state().inodes.at(read.inode).extents;
  extents.visit(read.mapping.offset, read.mapping.end(), [&](const metadata::Mapping& mapping) {
    if (metadata::is_unstaged(mapping)) return true;
    items.push_back({read.inode, read.source, mapping});
    const auto part =
        ByteView(bytes).subspan(mapping.offset - read.mapping.offset, mapping.extent.length);
    packed.insert(packed.end(), part.begin(), part.end());
    return true;
  });
  if (items.empty()) co_return;
  ++replacing_;
  std::ignore = co_await loader_.store_loaded(items, packed);
  --replacing_;
}

/// Loads lost bytes again for the undo log. The file has been changed since they were loaded, and
/// so no longer has `source` as its source.
Async<> Fetcher::reload(InodeId inode, const metadata::Source& source,
                        const metadata::Mapping& lost) {
  for (uint64_t at = lost.offset; at < lost.end(); at += fabric::kMaxDataBytes) {
    const std::vector<LoadItem> items{
        {inode, source, clip(lost, at, std::min(at + fabric::kMaxDataBytes, lost.end()))}};
    const IoBytes bytes(items.front().mapping.extent.length);
    CO_TRY(co_await loader_.read_through(items.front(), bytes));
    CO_TRY(co_await loader_.store_loaded(items, bytes.shared()));
  }
  co_return kDone;
}

/// Once the lost bytes are unstaged, a write loads them first, as it does any unstaged bytes.
void Fetcher::note_lost_nodes() {
  size_t lost = 0;
  for (uint32_t node = 0; node < rpc_.node_count(); ++node)
    lost += rpc_.member(NodeId{node}).failover_target ? 1U : 0U;
  if (std::exchange(lost_nodes_, lost) == lost) return;
  complete_ = false;
  metadata::Changes changes;
  for (const auto& entry : shard_.state().sources.by_path()) {
    const metadata::Inode& file = shard_.state().inodes.at(entry.second);
    file.extents.visit(0, UINT64_MAX, [&](const metadata::Mapping& mapping) {
      const SegmentId segment = mapping.extent.segment;
      if (metadata::is_unstaged(mapping) || is_protected(segment) ||
          !rpc_.member(store::primary_of(segment)).failover_target)
        return true;
      changes.emplace_back(metadata::PutExtent{
          file.attributes.inode, unstaged(file.attributes, mapping.offset, mapping.end())});
      return true;
    });
    if (changes.size() >= kChangesPerRecord)
      detach(metadata::ignore_result(shard_.record(std::exchange(changes, {}))));
  }
  if (!changes.empty()) detach(metadata::ignore_result(shard_.record(changes)));
}

Async<> Fetcher::load_range(InodeId inode, uint64_t begin, uint64_t end, NodeId worker) {
  while (const std::optional<Chunk> chunk = next_unstaged(inode, begin, end)) {
    if (loading_.contains(*chunk)) {
      co_await loaded_.wait();
      continue;
    }
    begin = std::max(begin, chunk->offset);
    const uint64_t rest = shard_.state().inodes.at(inode).attributes.size - chunk->offset;
    CO_TRY(co_await loader_.throttle(std::min(rest, chunk_bytes_), false));
    CO_TRY(co_await load({&*chunk, 1}, worker));
    if (!loading_.contains(*chunk)) begin = chunk->offset + chunk_bytes_;
  }
  co_return kDone;
}

/// If a cache is full of changed files, the leader must write some back before they can be evicted.
Async<metadata::Shard::Pin> Fetcher::load_and_pin(InodeId inode, uint64_t end) {
  const metadata::Shard::Pin pin = evictor_.pin(inode);
  for (;;) {
    const Status outcome = co_await load_range(inode, 0, end, rpc_.self());
    if (outcome) co_return pin;
    if (outcome.code() != ENOSPC) co_return Error{EIO, outcome.error().message};
    const WriteBackNow request;
    const auto written = co_await rpc_.call(kLeader, request);
    const bool evicted = co_await evict_everywhere(rpc_);
    if (!evicted && !(written && *written)) co_return outcome.error();
  }
}

Async<bool> Fetcher::detach_paths(const Detach& request) {
  for (const std::string& path : request.paths) {
    const std::vector<InodeId> inodes = shard_.state().sources.within(path);
    for (const InodeId inode : inodes) {
      const Status detached = co_await detach_file(inode);
      // ESTALE means that the source has changed already, so its old bytes cannot be saved.
      if (!detached && detached.code() != ESTALE)
        co_return detached.error().within("keeping what " + quote(path) + " holds now");
    }
  }
  CO_TRY(co_await shard_.journal().sync());
  co_return has_unstaged_bytes();
}

/// Searches backwards, since the prefetcher loads files in the order of their paths.
bool Fetcher::has_unstaged_bytes() {
  const auto has_unstaged = [this](const auto& entry) {
    return next_unstaged(entry.second, 0, UINT64_MAX).has_value();
  };
  complete_ =
      complete_ ||
      std::ranges::none_of(shard_.state().sources.by_path() | std::views::reverse, has_unstaged);
  return !complete_;
}

Async<> Fetcher::detach_file(InodeId inode) {
  const metadata::Shard::Pin pin = evictor_.pin(inode);
  while (next_unstaged(inode, 0, UINT64_MAX))
    CO_TRY(co_await load_range(inode, 0, UINT64_MAX, rpc_.self()));
  if (shard_.state().sources.find(inode) == nullptr) co_return kDone;
  metadata::Attributes attributes = shard_.state().inodes.at(inode).attributes;
  attributes.origin = attributes.drain_tag = 0;
  const metadata::Changes changes{metadata::PutSource{inode}, metadata::PutInode{attributes}};
  co_return co_await shard_.record(changes);
}

Async<> Fetcher::load(std::span<const Chunk> chunks, NodeId worker) {
  Load request;
  std::vector<Chunk> taken;
  for (const Chunk chunk : chunks) {
    std::vector<LoadItem> items = unstaged_in(chunk);
    if (items.empty() || !loading_.insert(chunk).second) continue;
    taken.push_back(chunk);
    std::ranges::move(items, std::back_inserter(request.items));
  }
  if (taken.empty()) co_return kDone;
  const auto outcomes = co_await loader_.assign(worker, request);
  for (const Chunk chunk : taken) {
    loading_.erase(chunk);
    evictor_.note_chunk(chunk);
  }
  loaded_.notify_all();
  CO_TRY(outcomes);
  Status last = kDone;
  for (size_t index = 0; index < outcomes->size(); ++index) {
    const LoadItem& item = request.items.at(index);
    if ((*outcomes)[index] || has_lost_source(item)) continue;
    last = (*outcomes)[index];
    note_failure(item.inode, last.error());
  }
  co_return last;
}

/// Loads the next chunks if the reader seems to be sequential, which is when the byte before
/// `wanted` is not unstaged.
void Fetcher::read_ahead(Chunk wanted, NodeId worker) {
  if (wanted.offset == 0 || next_unstaged(wanted.inode, wanted.offset - 1, wanted.offset)) return;
  for (uint64_t step = 1; step <= kChunksAhead && ahead_.size() < kMaxAhead; ++step) {
    const Chunk chunk{wanted.inode, wanted.offset + (step * chunk_bytes_)};
    if (!loading_.contains(chunk) && !unstaged_in(chunk).empty() && ahead_.insert(chunk).second)
      detach(load_ahead(chunk, worker));
  }
}

/// A failure is ignored: the reader meets it when it reaches the chunk.
Task<> Fetcher::load_ahead(Chunk chunk, NodeId worker) {
  const Status permitted = co_await loader_.throttle(chunk_bytes_, true);
  if (permitted) std::ignore = co_await load({&chunk, 1}, worker);
  ahead_.erase(chunk);
}

std::optional<Chunk> Fetcher::next_unstaged(InodeId inode, uint64_t begin, uint64_t end) const {
  const std::optional<uint64_t> at = shard_.state().first_unstaged(inode, begin, end);
  if (!at) return std::nullopt;
  return Chunk{inode, *at / chunk_bytes_ * chunk_bytes_};
}

std::vector<LoadItem> Fetcher::unstaged_in(Chunk chunk) const {
  std::vector<LoadItem> items;
  const metadata::Source* source = shard_.state().sources.find(chunk.inode);
  if (source == nullptr) return items;
  const metadata::ExtentMap& extents = shard_.state().inodes.at(chunk.inode).extents;
  extents.visit(chunk.offset, chunk.offset + chunk_bytes_, [&](const metadata::Mapping& mapping) {
    if (metadata::is_unstaged(mapping)) items.push_back({chunk.inode, *source, mapping});
    return true;
  });
  return items;
}

bool Fetcher::has_lost_source(const LoadItem& item) const {
  const metadata::Source* source = shard_.state().sources.find(item.inode);
  return source == nullptr || *source != item.source;
}

void Fetcher::note_failure(InodeId inode, const Error& error) {
  if (!failed_.insert(inode).second || failures_.size() == kMaxFailuresListed) return;
  log::warn("{}", error.message);
  failures_.push_back(error.message);
}

Result<uint64_t> Fetcher::count_unstaged(const CountUnstaged& /*request*/) {
  uint64_t bytes = 0;
  for (const auto& entry : shard_.state().sources.by_path()) {
    shard_.state().inodes.at(entry.second).extents.visit(0, UINT64_MAX, [&](const auto& mapping) {
      if (metadata::is_unstaged(mapping)) bytes += mapping.extent.length;
      return true;
    });
  }
  return bytes;
}

Result<std::vector<std::string>> Fetcher::list_failures(const ListFailures& /*request*/) {
  std::vector<std::string> lines = failures_;
  if (failed_.size() > lines.size())
    lines.push_back(fmt::format("and {} more", failed_.size() - lines.size()));
  return lines;
}

}  // namespace cistern::lazy
