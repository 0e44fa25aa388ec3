#include "bbd/worker/client/file_locks.hpp"

namespace cistern::client {

using metadata::FileLock;
using metadata::LockOwner;
using metadata::shard_of;

Async<> FileLocks::set(InodeId inode, Handle handle, const FileLock& lock) {
  files_[inode].owners[lock.owner] = handle;
  const metadata::SetLock request{inode, lock};
  const auto set = co_await rpc_.call(shard_of(inode), request);
  File& file = files_[inode];
  file.owners.try_emplace(lock.owner, handle);  // Another of its threads may have closed the file.
  if (set) file.locks.set(lock);
  if (set.code() == EAGAIN && lock.owner.is_flock) file.locks.set({lock.owner});
  co_return set;
}

Async<> FileLocks::set(InodeId inode, Handle handle, const FileLock& lock,
                       std::shared_ptr<LockWait> wait) {
  for (;;) {
    const auto tried = co_await set(inode, handle, lock);
    if (tried.code() != EAGAIN) co_return tried;
    wait->should_retry = false;
    if (!wait->interrupted) detach(wait_until_free({inode, lock, true}, wait));
    while (!wait->should_retry && !wait->interrupted) co_await wait->woken.wait();
    if (wait->interrupted) co_return fail(EINTR);
  }
}

Task<> FileLocks::wait_until_free(metadata::TestLock request, std::shared_ptr<LockWait> wait) {
  // This fails if the shard restarts meanwhile, and the next try reaches the new one.
  std::ignore = co_await rpc_.call(shard_of(request.inode), request);
  wait->should_retry = true;
  wait->woken.notify_all();
}

Async<std::optional<FileLock>> FileLocks::test(InodeId inode, const FileLock& lock) {
  const metadata::TestLock request{inode, lock};
  return rpc_.call(shard_of(inode), request);
}

Async<> FileLocks::close_descriptor(InodeId inode, Handle handle, uint64_t process) {
  const LockOwner closer{rpc_.self(), process};
  CO_TRY(co_await unlock(inode, closer));
  const std::vector<LockOwner> others = owners_through(inode, handle);
  for (const LockOwner& owner : others) {
    const metadata::WarnOfClose request{inode, owner};
    CO_TRY(co_await rpc_.call(shard_of(inode), request));
  }
  co_return kDone;
}

Async<> FileLocks::close_handle(InodeId inode, Handle handle) {
  Status all = kDone;
  const std::vector<LockOwner> owners = owners_through(inode, handle);
  for (const LockOwner& owner : owners) {
    const Status unlocked = co_await unlock(inode, owner);
    if (!unlocked) all = unlocked;
  }
  co_return all;
}

Async<> FileLocks::unlock(InodeId inode, LockOwner owner) {
  const auto file = files_.find(inode);
  if (file == files_.end() || file->second.owners.erase(owner) == 0) co_return kDone;
  const metadata::SetLock request{inode, {owner}};
  file->second.locks.set(request.lock);
  if (file->second.owners.empty()) files_.erase(file);
  co_return co_await rpc_.call(shard_of(inode), request);
}

Async<> FileLocks::reclaim(NodeId shard) {
  std::vector<metadata::SetLock> requests;
  for (const auto& [inode, file] : files_) {
    if (shard_of(inode) != shard) continue;
    for (const FileLock& lock : file.locks.all()) requests.push_back({inode, lock, true});
  }
  for (const metadata::SetLock& request : requests) CO_TRY(co_await rpc_.call(shard, request));
  co_return kDone;
}

std::vector<LockOwner> FileLocks::owners_through(InodeId inode, Handle handle) const {
  std::vector<LockOwner> found;
  if (const auto file = files_.find(inode); file != files_.end()) {
    for (const auto& [owner, through] : file->second.owners) {
      if (through == handle) found.push_back(owner);
    }
  }
  return found;
}

}  // namespace cistern::client
