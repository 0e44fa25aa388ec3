#include "bbd/worker/client/open_files.hpp"

#include "common/runtime/log.hpp"

namespace cistern::client {
namespace {

using metadata::Lease;
using metadata::shard_of;

constexpr Duration kSettleDelay = 1s;
constexpr size_t kMappingsPerBatch = 4096;
/// Beyond this many, the extents of a file that is being written are asked for again when needed.
constexpr size_t kMaxOwnExtents = 100'000;

}  // namespace

Async<> OpenFiles::open(InodeId inode) {
  const std::shared_ptr<File> opened = file(inode);
  ++opened->opens;
  if (shard_of(inode) != rpc_.self() && cache_.find(inode) != nullptr) {
    if (opened->held != true) settle_soon(inode);
    co_return kDone;
  }
  const Status held = co_await settle(inode);
  if (!held) std::ignore = co_await close(inode);
  co_return held;
}

void OpenFiles::adopt(const metadata::Leased<metadata::Attributes>& created,
                      const InodeCache::Ticket& ticket) {
  const InodeId inode = created.value.inode;
  const std::shared_ptr<File> opened = file(inode);
  ++opened->opens;
  opened->held = true;
  if (CachedInode* known = cache_.admit(inode, created.lease, ticket)) {
    known->attributes = created.value;
    known->learn(0, {metadata::kMaxFileBytes});
  }
}

Async<> OpenFiles::close(InodeId inode) {
  if (--file(inode)->opens > 0) co_return kDone;
  co_return co_await settle(inode);
}

Async<> OpenFiles::publish(const metadata::Publish& request) {
  const std::shared_ptr<File> open = find(request.inode);
  if (!open) {  // Staging opens nothing, and gets no lease.
    metadata::Publish plain = request;
    plain.requester.reset();
    co_return status_of(co_await rpc_.call(shard_of(plain.inode), plain));
  }
  Status ready = kDone;
  if (cache_.find_written(request.inode) == nullptr) ready = co_await flush(request.inode);
  if (ready) ready = check_intact(request.inode, *open);
  if (!ready) co_return co_await abandon(ready.error(), request.extents);
  open->unsynced.add(rpc_.epoch());
  CachedInode* known = cache_.find_written(request.inode);
  if (known == nullptr) co_return co_await write_through(*open, request);

  if (const Status gathered = gather(*open, *known, request); !gathered)
    co_return co_await abandon(gathered.error(), request.extents);
  if (known->extents.size() > kMaxOwnExtents) forget_extents(request.inode);
  if (open->gathered_bytes >= batch_bytes_ ||
      open->unsent.back().mappings.size() >= kMappingsPerBatch) {
    co_return co_await flush(request.inode);
  }
  settle_soon(request.inode);
  co_return kDone;
}

Status OpenFiles::gather(File& file, CachedInode& known, const metadata::Publish& request) {
  metadata::Attributes attributes = known.attributes.value_or(metadata::Attributes{});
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
    attributes.stored_bytes += known.write(mapping);
    if (batch.mappings.empty() || !metadata::extend(batch.mappings.back(), mapping))
      batch.mappings.push_back(mapping);
    end = mapping.end();
  }
  file.gathered_bytes += length;
  known.attributes = attributes = metadata::written(attributes, end, clock_.wall_ns());
  batch.written_ns = attributes.ctime_ns;
  return kDone;
}

Async<> OpenFiles::write_through(File& file, const metadata::Publish& request) {
  const InodeCache::Ticket before = cache_.ticket();
  ++file.publishing;
  const auto reply = co_await rpc_.call(shard_of(request.inode), request);
  // Beside another write or a recall, the attributes that came back may be old already.
  const bool alone = --file.publishing == 0 && cache_.is_good(before, request.inode);
  cache_.drop(request.inode);
  if (!reply && file.held != true) file.held.reset();
  if (!reply || reply->lease != Lease::kWrite) co_return status_of(reply);
  if (CachedInode* known =
          alone ? cache_.admit(request.inode, Lease::kWrite, cache_.ticket()) : nullptr) {
    known->attributes = reply->value;
    // Short of blanks past the end, which a reader never sees.
    known->learn(reply->value.size, {metadata::kMaxFileBytes});
  }
  file.held = true;
  co_return kDone;
}

Async<> OpenFiles::flush(InodeId inode) {
  const std::shared_ptr<File> open = find(inode);
  if (!open) co_return kDone;
  const Semaphore::Permit turn = co_await open->turn.acquire();
  co_return co_await send_writes(*open);
}

Async<> OpenFiles::confirm(InodeId inode) {
  CO_TRY(co_await flush(inode));
  const std::shared_ptr<File> open = find(inode);
  if (!open) co_return kDone;
  CO_TRY(check_intact(inode, *open));
  co_return std::exchange(open->refused, kDone);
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

Async<> OpenFiles::settle(InodeId inode) {
  const std::shared_ptr<File> open = find(inode);
  if (!open) co_return kDone;
  Semaphore::Permit turn = co_await open->turn.acquire();
  Status settled = co_await send_writes(*open);
  while (settled && open->held != (open->opens > 0))
    settled = co_await send_open_reference(inode, *open);
  turn.reset();
  if (!settled && settled.code() != ENOENT) {
    settle_soon(inode);
  } else if (open->opens == 0 && open->held == false && find(inode) == open) {
    files_.erase(inode);
    owing_.erase(inode);
  }
  co_return settled;
}

Async<> OpenFiles::settle_all() {
  std::vector<InodeId> inodes;
  inodes.reserve(files_.size());
  for (const auto& entry : files_) inodes.push_back(entry.first);
  Status all = kDone;
  for (const InodeId inode : inodes) {
    const Status settled = co_await settle(inode);
    if (!settled && settled.code() != ENOENT) all = settled;
  }
  co_return all;
}

Async<> OpenFiles::settle_afresh(NodeId shard) {
  std::vector<InodeId> inodes;
  for (const auto& [inode, open] : files_) {
    if (shard_of(inode) == shard) inodes.push_back(inode);
  }
  for (const InodeId inode : inodes) {
    const std::shared_ptr<File> open = find(inode);
    if (open) open->held.reset();  // It may have told the new process already.
    const Status settled = co_await settle(inode);
    if (!settled && settled.code() != ENOENT) co_return settled;
  }
  co_return kDone;
}

void OpenFiles::disown(InodeId inode) {
  const std::shared_ptr<File> revalidated = file(inode);
  if (revalidated->opens > 0) return;
  revalidated->held.reset();
  settle_soon(inode);
}

bool OpenFiles::owes_writes(InodeId inode) const {
  const std::shared_ptr<File> open = find(inode);
  return open && !open->unsent.empty();
}

void OpenFiles::forget_extents(InodeId inode) {
  const bool writing = cache_.find_written(inode) != nullptr;
  const std::optional<CachedInode> was = cache_.drop(inode);
  if (!writing || !was) return;
  CachedInode& known = *cache_.admit(inode, Lease::kWrite, cache_.ticket());
  known.attributes = was->attributes;
  for (const metadata::Flush& batch : file(inode)->unsent) {
    for (const metadata::Mapping& mapping : batch.mappings) known.write(mapping);
  }
}

/// Those that were there at the start: a writer that goes on must not keep the caller for good.
Async<> OpenFiles::send_writes(File& file) {
  for (size_t left = file.unsent.size(); left > 0; --left) {
    if (file.unsent.size() == 1) file.gathering = false;
    const metadata::Flush& batch = file.unsent.front();
    const InodeId inode = batch.inode;
    Result<metadata::Flush::Reply> reply = fail(ESTALE);
    if (check_intact(inode, file)) reply = co_await rpc_.call(shard_of(inode), batch);
    if (!reply && reply.code() != ESTALE && reply.code() != ENOENT) co_return reply.error();
    if (!reply) {
      file.refused =
          fail(EIO, "writes to a file were lost, since its shard restarted without them");
      log::warn("{}", file.refused.error().message);
    }
    file.unsent.pop_front();
    if (!reply || reply->lease != Lease::kWrite) cache_.drop(inode);
    CachedInode* known = file.unsent.empty() ? cache_.find_written(inode) : nullptr;
    if (known != nullptr && known->attributes) known->attributes->stored_bytes = reply->value;
  }
  co_return kDone;
}

Async<> OpenFiles::send_open_reference(InodeId inode, File& file) {
  const metadata::SetOpenReference request{inode, rpc_.self(), file.opens > 0};
  std::optional<CachedInode> written;
  if (!request.open) {
    // Writes that came while the last batch was on its way.
    if (!file.unsent.empty()) co_return co_await send_writes(file);
    file.held = false;
    if (cache_.find_written(inode) != nullptr) written = cache_.drop(inode);
  }
  const InodeCache::Ticket ticket = cache_.ticket();
  const auto left = co_await rpc_.call(shard_of(inode), request);
  if (!left) {
    file.held = left.code() == ENOENT ? std::optional(false) : std::nullopt;
    co_return left.error();
  }
  if (request.open) file.held = true;
  if (!written) co_return kDone;
  if (CachedInode* known = cache_.admit(inode, *left, ticket, written->extents.size())) {
    known->extents = std::move(written->extents);
    known->attributes = written->attributes;
  }
  co_return kDone;
}

void OpenFiles::settle_soon(InodeId inode) {
  owing_.insert(inode);
  if (timer_ != TimerId{}) return;
  timer_ = clock_.after(kSettleDelay, [this] {
    timer_ = {};
    for (const InodeId owed : std::exchange(owing_, {})) detach(settle_quietly(owed));
  });
}

Task<> OpenFiles::settle_quietly(InodeId inode) {
  const Semaphore::Permit turn = co_await settlers_.acquire();
  std::ignore = co_await settle(inode);  // It tries again by itself.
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
