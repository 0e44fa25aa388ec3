#include "bbd/worker/client/open_files.hpp"

#include "common/runtime/log.hpp"

namespace cistern::client {
namespace {

using metadata::Lease;
using metadata::shard_of;

constexpr Duration kUpdateDelay = 1s;
constexpr size_t kMappingsPerBatch = 4096;
/// Beyond this many, the extents of a file that is being written are asked for again when needed.
constexpr size_t kMaxOwnExtents = 100'000;

}  // namespace

Async<> OpenFiles::open(InodeId inode) {
  const std::shared_ptr<File> opened = file(inode);
  ++opened->opens;
  if (shard_of(inode) != rpc_.self() && cache_.find(inode) != nullptr) {
    if (opened->referenced != true) update_shard_soon(inode);
    co_return kDone;
  }
  const Status updated = co_await update_shard(inode);
  if (!updated) std::ignore = co_await close(inode);
  co_return updated;
}

void OpenFiles::adopt(const metadata::Leased<metadata::Attributes>& created,
                      const InodeCache::Ticket& ticket) {
  const InodeId inode = created.value.inode;
  const std::shared_ptr<File> opened = file(inode);
  ++opened->opens;
  opened->referenced = true;
  if (CachedInode* cached = cache_.admit(inode, created.lease, ticket)) {
    cached->attributes = created.value;
    cached->learn(0, {metadata::kMaxFileBytes});
  }
}

Async<> OpenFiles::close(InodeId inode) {
  if (--file(inode)->opens > 0) co_return kDone;
  co_return co_await update_shard(inode);
}

Async<> OpenFiles::publish(const metadata::Publish& request) {
  const std::shared_ptr<File> open = find(request.inode);
  if (!open) {  // Staging opens nothing, and gets no lease.
    metadata::Publish plain = request;
    plain.requester.reset();
    co_return status_of(co_await rpc_.call(shard_of(plain.inode), plain));
  }
  Status ready = kDone;
  if (cache_.find_write_leased(request.inode) == nullptr) ready = co_await flush(request.inode);
  if (ready) ready = check_intact(request.inode, *open);
  if (!ready) co_return co_await abandon(ready.error(), request.extents);
  open->unsynced.add(rpc_.epoch());
  CachedInode* cached = cache_.find_write_leased(request.inode);
  if (cached == nullptr) co_return co_await write_through(*open, request);
  if (request.extents.empty()) co_return kDone;

  if (const Status gathered = gather(*open, *cached, request); !gathered)
    co_return co_await abandon(gathered.error(), request.extents);
  if (cached->extents.size() > kMaxOwnExtents) forget_extents(request.inode);
  if (open->gathered_bytes >= batch_bytes_ ||
      open->unsent.back().mappings.size() >= kMappingsPerBatch) {
    co_return co_await flush(request.inode);
  }
  update_shard_soon(request.inode);
  co_return kDone;
}

Async<> OpenFiles::take_write_lease(InodeId inode) {
  const metadata::Publish nothing{inode, 0, {}, rpc_.self()};
  if (cache_.find_write_leased(inode) == nullptr) CO_TRY(co_await publish(nothing));
  co_return cache_.find_write_leased(inode) != nullptr ? Status(kDone) : fail(EBUSY);
}

Status OpenFiles::gather(File& file, CachedInode& cached, const metadata::Publish& request) {
  metadata::Attributes attributes = cached.attributes.value_or(metadata::Attributes{});
  uint64_t end = request.offset.value_or(attributes.size);
  uint64_t length = 0;
  for (const store::Extent& extent : request.extents) length += extent.length;
  if (end > metadata::kMaxFileBytes - length) return fail(EFBIG);

  if (!std::exchange(file.gathering, true)) {
    file.unsent.push_back({request.inode, rpc_.self()});
    file.gathered_bytes = 0;
  }
  metadata::Flush& batch = file.unsent.back();
  for (const store::Extent& extent : request.extents) {
    const metadata::Mapping mapping{end, extent};
    attributes.stored_bytes += cached.write(mapping);
    if (batch.mappings.empty() || !metadata::extend(batch.mappings.back(), mapping))
      batch.mappings.push_back(mapping);
    end = mapping.end();
  }
  file.gathered_bytes += length;
  cached.attributes = attributes = metadata::written(attributes, end, clock_.wall_ns());
  batch.written_ns = attributes.ctime_ns;
  return kDone;
}

Async<> OpenFiles::write_through(File& file, const metadata::Publish& request) {
  const InodeCache::Ticket before = cache_.ticket();
  ++file.publishing;
  const auto reply = co_await rpc_.call(shard_of(request.inode), request);
  // If another write or a recall overlapped this one, the attributes in the reply may be stale.
  const bool alone = --file.publishing == 0 && cache_.is_valid(before, request.inode);
  cache_.drop(request.inode);
  if (!reply && file.referenced != true) file.referenced.reset();
  if (!reply || reply->lease != Lease::kWrite) co_return status_of(reply);
  if (CachedInode* cached =
          alone ? cache_.admit(request.inode, Lease::kWrite, cache_.ticket()) : nullptr) {
    cached->attributes = reply->value;
    // All past the end is taken for a hole. It may have unwritten extents, but no
    // reader sees those.
    cached->learn(reply->value.size, {metadata::kMaxFileBytes});
  }
  file.referenced = true;
  co_return kDone;
}

Async<> OpenFiles::flush(InodeId inode) {
  const std::shared_ptr<File> open = find(inode);
  if (!open) co_return kDone;
  const Semaphore::Permit lock = co_await open->lock.acquire();
  co_return co_await send_writes(*open);
}

Async<> OpenFiles::flush_and_check(InodeId inode) {
  CO_TRY(co_await flush(inode));
  const std::shared_ptr<File> open = find(inode);
  if (!open) co_return kDone;
  CO_TRY(check_intact(inode, *open));
  co_return std::exchange(open->write_error, kDone);
}

/// Later writes to a file whose shard has lost earlier ones would leave zeros in their place.
Status OpenFiles::check_intact(InodeId inode, const File& file) const {
  return rpc_.check_intact(shard_of(inode), file.unsynced.since.value_or(rpc_.epoch()));
}

Task<Error> OpenFiles::abandon(Error error, std::span<const store::Extent> extents) {
  for (const store::Extent& extent : extents) {
    const store::Release request{{extent}};
    std::ignore = co_await rpc_.call(store::primary_of(extent.segment), request);
  }
  co_return error;
}

OpenFiles::Unsynced OpenFiles::unsynced(InodeId inode) const {
  const std::shared_ptr<File> open = find(inode);
  return open ? open->unsynced : Unsynced{};
}

void OpenFiles::note_change(InodeId inode) {
  if (const std::shared_ptr<File> open = find(inode)) open->unsynced.add(rpc_.epoch());
}

void OpenFiles::note_synced(InodeId inode, const Unsynced& synced) {
  const std::shared_ptr<File> open = find(inode);
  if (open && open->unsynced.count == synced.count) open->unsynced.since.reset();
}

Async<> OpenFiles::update_shard(InodeId inode) {
  const std::shared_ptr<File> open = find(inode);
  if (!open) co_return kDone;
  Semaphore::Permit lock = co_await open->lock.acquire();
  Status updated = co_await send_writes(*open);
  while (updated && open->referenced != (open->opens > 0))
    updated = co_await send_open_reference(inode, *open);
  lock.reset();
  if (!updated && updated.code() != ENOENT) {
    update_shard_soon(inode);
  } else if (open->opens == 0 && open->referenced == false && find(inode) == open) {
    files_.erase(inode);
    updates_due_.erase(inode);
  }
  co_return updated;
}

Async<> OpenFiles::update_all_shards() {
  std::vector<InodeId> inodes;
  inodes.reserve(files_.size());
  for (const auto& entry : files_) inodes.push_back(entry.first);
  Status all = kDone;
  for (const InodeId inode : inodes) {
    const Status updated = co_await update_shard(inode);
    if (!updated && updated.code() != ENOENT) all = updated;
  }
  co_return all;
}

Async<> OpenFiles::reclaim(NodeId shard) {
  std::vector<InodeId> inodes;
  for (const auto& [inode, open] : files_) {
    if (shard_of(inode) == shard) inodes.push_back(inode);
  }
  for (const InodeId inode : inodes) {
    const std::shared_ptr<File> open = find(inode);
    if (open) open->referenced.reset();  // It may have told the new process already.
    const Status updated = co_await update_shard(inode);
    if (!updated && updated.code() != ENOENT) co_return updated;
  }
  co_return kDone;
}

void OpenFiles::revalidate(InodeId inode) {
  const std::shared_ptr<File> revalidated = file(inode);
  if (revalidated->opens > 0) return;
  revalidated->referenced.reset();
  update_shard_soon(inode);
}

bool OpenFiles::has_unsent_writes(InodeId inode) const {
  const std::shared_ptr<File> open = find(inode);
  return open && !open->unsent.empty();
}

void OpenFiles::forget_extents(InodeId inode) {
  const bool writing = cache_.find_write_leased(inode) != nullptr;
  const std::optional<CachedInode> was = cache_.drop(inode);
  if (!writing || !was) return;
  CachedInode& cached = *cache_.admit(inode, Lease::kWrite, cache_.ticket());
  cached.attributes = was->attributes;
  for (const metadata::Flush& batch : file(inode)->unsent) {
    for (const metadata::Mapping& mapping : batch.mappings) cached.write(mapping);
  }
}

/// Sends only the batches that exist at the start, so that a busy writer cannot keep the caller
/// waiting for ever.
Async<> OpenFiles::send_writes(File& file) {
  for (size_t left = file.unsent.size(); left > 0; --left) {
    if (file.unsent.size() == 1) file.gathering = false;
    const metadata::Flush& batch = file.unsent.front();
    const InodeId inode = batch.inode;
    Result<metadata::Flush::Reply> reply = fail(ESTALE);
    if (check_intact(inode, file)) reply = co_await rpc_.call(shard_of(inode), batch);
    if (!reply && reply.code() != ESTALE && reply.code() != ENOENT) co_return reply.error();
    if (!reply) {
      file.write_error =
          fail(EIO, "writes to a file were lost, since its shard restarted without them");
      log::warn("{}", file.write_error.error().message);
    }
    file.unsent.pop_front();
    if (!reply || reply->lease != Lease::kWrite) cache_.drop(inode);
    CachedInode* cached = file.unsent.empty() ? cache_.find_write_leased(inode) : nullptr;
    if (cached != nullptr && cached->attributes) cached->attributes->stored_bytes = reply->value;
  }
  co_return kDone;
}

Async<> OpenFiles::send_open_reference(InodeId inode, File& file) {
  const metadata::SetOpenReference request{inode, rpc_.self(), file.opens > 0};
  std::optional<CachedInode> written;
  if (!request.open) {
    // Writes that came while the last batch was on its way.
    if (!file.unsent.empty()) co_return co_await send_writes(file);
    file.referenced = false;
    if (cache_.find_write_leased(inode) != nullptr) written = cache_.drop(inode);
  }
  const InodeCache::Ticket ticket = cache_.ticket();
  const auto left = co_await rpc_.call(shard_of(inode), request);
  if (!left) {
    file.referenced = left.code() == ENOENT ? std::optional(false) : std::nullopt;
    co_return left.error();
  }
  if (request.open) file.referenced = true;
  if (!written) co_return kDone;
  if (CachedInode* cached = cache_.admit(inode, *left, ticket, written->extents.size())) {
    cached->extents = std::move(written->extents);
    cached->attributes = written->attributes;
  }
  co_return kDone;
}

void OpenFiles::update_shard_soon(InodeId inode) {
  updates_due_.insert(inode);
  if (timer_ != TimerId{}) return;
  timer_ = clock_.after(kUpdateDelay, [this] {
    timer_ = {};
    for (const InodeId due : std::exchange(updates_due_, {}))
      detach(update_shard_in_background(due));
  });
}

Task<> OpenFiles::update_shard_in_background(InodeId inode) {
  const Semaphore::Permit lock = co_await background_updates_.acquire();
  std::ignore = co_await update_shard(inode);  // It tries again by itself.
}

std::shared_ptr<OpenFiles::File> OpenFiles::file(InodeId inode) {
  std::shared_ptr<File>& open = files_[inode];
  if (!open) open = std::make_shared<File>(File{Semaphore(clock_, 1)});
  return open;
}

std::shared_ptr<OpenFiles::File> OpenFiles::find(InodeId inode) const {
  const auto found = files_.find(inode);
  return found == files_.end() ? nullptr : found->second;
}

}  // namespace cistern::client
