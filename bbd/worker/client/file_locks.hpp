// The client side of flock(2) and fcntl(2) locks.
//
// A file's shard decides who gets a lock (metadata/file_locks.hpp). The client remembers the locks
// that its node's processes hold, so that it can release them when their files are closed, and
// reclaim them from a shard that has restarted.
#pragma once

#include "bbd/worker/metadata/file_locks.hpp"

namespace cistern::client {

/// Identifies an open file description: what open(2) makes, and dup(2) and fork(2) share.
enum class Handle : uint64_t {};

/// The state of one blocking request for a lock. The caller makes it, and may interrupt() it.
struct LockWait {
  Signal woken;
  bool interrupted = false;
  /// The shard has replied to the wait, so the lock may be free.
  bool should_retry = false;

  void interrupt() {
    interrupted = true;
    woken.notify_all();
  }
};

/// Each MetadataClient has one.
class FileLocks {
 public:
  explicit FileLocks(fabric::Rpc& rpc) : rpc_(rpc) {}

  /// Takes, changes or releases a lock without waiting. EAGAIN if another lock conflicts. EBUSY if
  /// another node has the file locked and mapped: see metadata::SetLock.
  Async<> set(InodeId inode, Handle handle, const metadata::FileLock& lock);
  /// Sets a lock, waiting until no other conflicts with it. EINTR if `wait` is interrupted.
  Async<> set(InodeId inode, Handle handle, const metadata::FileLock& lock,
              std::shared_ptr<LockWait> wait);
  /// Returns a lock that conflicts with `lock`, if there is one.
  Async<std::optional<metadata::FileLock>> test(InodeId inode, const metadata::FileLock& lock);

  /// Call it for each close(2). It releases the fcntl locks of `process` on the file, and warns the
  /// shard that the other locks taken through `handle` may be about to go.
  Async<> close_descriptor(InodeId inode, Handle handle, uint64_t process);
  /// Releases the locks that belong to the open file itself. Call it after its last
  /// descriptor is closed.
  Async<> close_handle(InodeId inode, Handle handle);

  /// Takes this node's locks again at a shard that has restarted.
  Async<> reclaim(NodeId shard);

 private:
  struct File {
    metadata::LockList locks;
    /// Each owner that has asked for a lock, and the handle through which it did.
    std::map<metadata::LockOwner, Handle> owners;
  };

  /// Waits at the shard, for up to 10 s, until the lock is free, and then wakes `wait`.
  Task<> wait_until_free(metadata::TestLock request, std::shared_ptr<LockWait> wait);
  Async<> unlock(InodeId inode, metadata::LockOwner owner);
  [[nodiscard]] std::vector<metadata::LockOwner> owners_through(InodeId inode, Handle handle) const;

  fabric::Rpc& rpc_;
  std::map<InodeId, File> files_;
};

}  // namespace cistern::client
