// Sends the kernel FUSE notifications, which invalidate or update what it has cached.
//
// Invalidating a name or pages can block behind a request that waits for another node, and that
// node may in turn be waiting for the invalidation. So those calls are made on threads of their
// own, and are waited for only until a deadline.
#pragma once

#include <fuse_lowlevel.h>

#include "bbd/worker/client/names.hpp"

namespace cistern::fuse {

/// Each mount owns one, in the struct `Mounted` of request.hpp. A call with a deadline returns true
/// if the kernel finished by then. If not, the notification may still take effect later.
class KernelNotifier {
 public:
  /// The kernel may block `threads` for long, so they must have no urgent work.
  KernelNotifier(Clock& clock, ThreadPool& threads) : clock_(clock), threads_(threads) {}

  /// Call it before any notification.
  void start(fuse_session* session) { session_ = session; }

  /// Invalidates an inode's attributes, and never blocks. False if the kernel does not
  /// know the inode.
  bool drop_attributes(InodeId inode);

  Task<bool> drop_name(const client::Dentry& dentry, Instant deadline);
  /// Drops a range of a file's pages. `is_stuck` says whether the kernel may be waiting for a page
  /// that a local write has locked. From 5 ms after it first says so, the drop is not waited for.
  Task<bool> drop_pages(InodeId inode, Range range, Instant deadline,
                        std::function<bool()> is_stuck = {});
  /// Makes the kernel accept a larger size, by storing the file's `last` byte in its page cache.
  /// There is no other way to do that.
  Task<bool> grow(InodeId inode, uint64_t size, std::byte last, Instant deadline);

 private:
  Task<bool> notify(std::function<int()> call, Instant deadline,
                    std::function<bool()> is_stuck = {});

  Clock& clock_;
  ThreadPool& threads_;
  fuse_session* session_ = nullptr;
};

}  // namespace cistern::fuse
