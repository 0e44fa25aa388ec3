#include "bbd/worker/fuse/interception.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

namespace cistern::fuse {

Task<> Interception::open(OpenFile file, int flags, pid_t thread) {
  handles_[file.inode].emplace(file.handle, Handle{flags & O_ACCMODE, thread});
  if (channels_.has_grant(file.inode) && has_writable_handle(file.inode))
    co_await channels_.revoke(file.inode);
}

void Interception::note_asker(OpenFile file, pid_t thread) {
  Handle* handle = find(file);
  if (handle == nullptr || handle->access == O_RDONLY || handle->opener == thread) return;
  const std::string sibling = fmt::format("/proc/{}/task/{}", thread, handle->opener);
  if (::access(sibling.c_str(), F_OK) != 0) handle->is_inherited = true;
}

Task<> Interception::close(OpenFile file) {
  co_await channels_.revoke(file.inode, file.handle);
  const auto found = handles_.find(file.inode);
  found->second.erase(file.handle);
  if (found->second.empty()) handles_.erase(found);
}

Task<> Interception::before_read(InodeId inode) {
  if (channels_.has_grant(inode) && has_writable_handle(inode)) co_await channels_.revoke(inode);
}

Status Interception::take_error(OpenFile file) {
  Handle* handle = find(file);
  return handle == nullptr ? kDone : std::exchange(handle->error, kDone);
}

Task<> Interception::give_up(std::optional<InodeId> inode) {
  return inode ? channels_.revoke(*inode) : channels_.revoke_all();
}

Async<> Interception::prepare(OpenFile file, bool writes) {
  const Handle* handle = find(file);
  if (handle == nullptr || handle->access == (writes ? O_RDONLY : O_WRONLY)) co_return fail(EBADF);
  if (!has_writable_handle(file.inode)) co_return kDone;
  if (handles_.at(file.inode).size() > 1 || handle->has_yielded || !handle->error ||
      (writes && handle->is_inherited) || setup_.pages.has_writes(file.inode))
    co_return fail(EBUSY);
  const bool can_be_mapped = handle->access == O_RDWR;
  if (writes) CO_TRY(co_await setup_.client.files.take_write_lease(file.inode));
  CO_TRY_LET(readable, co_await allow_reading(file.inode));
  // The invalidations below could make the kernel ignore the reply that gives it the smaller size.
  if (setup_.pages.is_shrinking(file.inode, readable.bytes.end)) co_return fail(EBUSY);
  const metadata::Recall attributes{file.inode};
  if (writes) co_await setup_.timeouts.forget(attributes);
  if (!can_be_mapped) co_return kDone;
  // A mapping that the library has not seen then has to ask for its pages again.
  const bool dropped = co_await setup_.pages.drop_all(file.inode);
  co_return dropped ? Status(kDone) : fail(EBUSY);
}

Async<ChannelFiles::Readable> Interception::allow_reading(InodeId inode) {
  CO_TRY_LET(attributes, co_await setup_.names.get_attributes(inode));
  if (!setup_.names.is_leased(attributes)) co_return fail(EBUSY);
  const client::CachedInode* cached = setup_.client.cache.find(inode);
  if (cached == nullptr) co_return fail(EBUSY);
  co_return Readable{{0, attributes.size}, attributes.contents_ns, cached->expiry};
}

Async<> Interception::read(InodeId inode, uint64_t position, ByteSpan into,
                           report::Source* source) {
  return setup_.contents.read_all(inode, position, into, source);
}

Result<WriteRing::Sink> Interception::allow_writing(OpenFile file) {
  const Reservation reservation = setup_.contents.reserve_writes(file.inode, kChannelRingBytes);
  if (!reservation) return fail(ENOSPC);
  return WriteRing::Sink(std::bind_front(&Interception::store, this, file, reservation));
}

Task<bool> Interception::store(OpenFile file, Reservation reservation,
                               std::span<const Range> ranges, const SharedBytes& bytes) {
  const Status written = co_await setup_.contents.write_reserved(file.inode, ranges, bytes);
  if (setup_.change_notifier != nullptr) {
    setup_.change_notifier->note_write(
        file.handle, written ? Result(bytes.size()) : written.error(), bytes.size());
  }
  if (Handle* handle = find(file); handle != nullptr && !written) handle->error = written;
  co_return written && reservation->covers(protection_of(file.inode));
}

Task<> Interception::flush(InodeId inode) {
  std::ignore = co_await setup_.client.files.flush(inode);  // It is tried again within a second.
}

Task<> Interception::yield(OpenFile file) {
  Handle* handle = find(file);
  if (handle == nullptr) co_return;
  handle->has_yielded = true;
  co_await channels_.revoke(file.inode);
  const auto attributes = co_await setup_.names.get_attributes(file.inode);
  if (attributes) co_await setup_.pages.revalidate(*attributes);
}

Interception::Handle* Interception::find(OpenFile file) {
  const auto handles = handles_.find(file.inode);
  if (handles == handles_.end()) return nullptr;
  const auto found = handles->second.find(file.handle);
  return found == handles->second.end() ? nullptr : &found->second;
}

bool Interception::has_writable_handle(InodeId inode) const {
  const auto handles = handles_.find(inode);
  return handles != handles_.end() && std::ranges::any_of(handles->second, [](const auto& one) {
           return one.second.access != O_RDONLY;
         });
}

}  // namespace cistern::fuse
