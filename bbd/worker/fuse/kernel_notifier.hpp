// Tells the kernel to forget things.
//
// Invalidating a name or pages can block behind a request that waits for another node, which may in
// turn wait for this. So those calls are made on threads of their own, and waited for with a
// deadline.
#pragma once

#include <fuse_lowlevel.h>

#include "bbd/worker/client/names.hpp"

namespace cistern::fuse {

class KernelNotifier {
 public:
  /// `threads` may be kept waiting, and have no other work.
  KernelNotifier(Clock& clock, Pool& threads) : clock_(clock), threads_(threads) {}

  void start(fuse_session* session) { session_ = session; }

  /// Never blocks. False if the kernel does not know the inode.
  bool drop_attributes(InodeId inode);

  /// True if that was done by the deadline.
  Task<bool> drop_name(const client::Dentry& place, Instant deadline);
  /// It also stops waiting once `is_stuck` has held for a few milliseconds.
  Task<bool> drop_pages(InodeId inode, Range range, Instant deadline,
                        std::function<bool()> is_stuck = {});
  /// Gives the kernel a file's last byte, which is the one way to make it believe a larger size.
  Task<bool> grow(InodeId inode, uint64_t size, std::byte last, Instant deadline);

 private:
  Task<bool> notify(std::function<int()> call, Instant deadline,
                    std::function<bool()> is_stuck = {});

  Clock& clock_;
  Pool& threads_;
  fuse_session* session_ = nullptr;
};

}  // namespace cistern::fuse
