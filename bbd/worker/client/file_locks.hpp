// The locks that a node's processes hold, so that they end with those and outlast a shard's
// restart.
#pragma once

#include "bbd/worker/metadata/file_locks.hpp"

namespace cistern::client {

/// An open file: what open(2) makes, and dup(2) and fork(2) share.
enum class Handle : uint64_t {};

/// Lets a wait for a lock be interrupted.
struct LockWait {
  Signal woken;
  bool interrupted = false;
  bool worth_a_try = false;

  void interrupt() {
    interrupted = true;
    woken.notify_all();
  }
};

class FileLocks {
 public:
  explicit FileLocks(fabric::Rpc& rpc) : rpc_(rpc) {}

  /// Answers as meta::SetLock does.
  Async<> set(InodeId inode, Handle handle, const metadata::FileLock& lock);
  /// Waits until no other is in the way, or gives EINTR.
  Async<> set(InodeId inode, Handle handle, const metadata::FileLock& lock,
              std::shared_ptr<LockWait> wait);
  Async<std::optional<metadata::FileLock>> test(InodeId inode, const metadata::FileLock& lock);

  /// A process has closed a descriptor, which ends its fcntl locks on the file.
  Async<> close_descriptor(InodeId inode, Handle handle, uint64_t process);
  /// Ends the locks that belong to the open file itself.
  Async<> close_handle(InodeId inode, Handle handle);

  Async<> take_again(NodeId shard);

 private:
  struct File {
    metadata::LockList locks;
    /// Who has asked for a lock, and through what.
    std::map<metadata::LockOwner, Handle> owners;
  };

  Task<> await_chance(metadata::TestLock request, std::shared_ptr<LockWait> wait);
  Async<> unlock(InodeId inode, metadata::LockOwner owner);
  [[nodiscard]] std::vector<metadata::LockOwner> owners_through(InodeId inode, Handle handle) const;

  fabric::Rpc& rpc_;
  std::map<InodeId, File> files_;
};

}  // namespace cistern::client
