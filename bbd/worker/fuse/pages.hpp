// Keeps the kernel's page cache coherent with the changes that other nodes make to files.
//
// Before a read, the kernel asks for the file's attributes unless it has them cached, and drops the
// file's pages if the mtime is new. That is not enough: utimes(2) can hide a change, a second
// reader does not wait for the first one's drop, and the kernel ignores the reply if a write on
// this node ended meanwhile. So when the contents have changed, the worker drops the pages and
// pushes the new size before it replies. A smaller size cannot be pushed, so replies to writes are
// delayed, by 100 ms at a time, while the kernel learns of it.
//
// Mappings and splices use pages without asking for attributes. Their pages are dropped when the
// file's shard says so: see metadata::PageCaches.
#pragma once

#include <algorithm>
#include <list>
#include <unordered_map>

#include "bbd/worker/client/contents.hpp"
#include "bbd/worker/fuse/kernel_notifier.hpp"
#include "bbd/worker/metadata/mount_protocol.hpp"

namespace cistern::fuse {

/// Each mount has one, in its Mounted.
class Pages final : public client::PageCache {
 public:
  /// A write request in progress, for which the kernel may have locked pages.
  struct Write {
    InodeId inode{};
    Range range{};
    /// It writes the dirty pages of a shared mapping.
    bool mapped = false;
  };
  /// Registers a Write while it lives. Keep it until the write has been answered.
  class Writing {
   public:
    Writing(Pages& pages, const Write& write)
        : all_(pages.writes_), own_(all_.insert(all_.end(), write)) {}
    Writing(const Writing&) = delete;
    Writing& operator=(const Writing&) = delete;
    ~Writing() { all_.erase(own_); }

   private:
    std::list<Write>& all_;
    std::list<Write>::iterator own_;
  };

  Pages(Clock& clock, KernelNotifier& notifier, client::Contents& contents)
      : clock_(clock), notifier_(notifier), contents_(contents) {}

  /// Counts an open, and returns whether the kernel may keep the pages that it has. `uses_pages` is
  /// false for a write-only handle. `up_to_date` says that the kernel has these attributes.
  /// Otherwise the file may have grown since it last asked.
  Task<bool> open(const metadata::Attributes& attributes, bool uses_pages, bool up_to_date);
  void close(InodeId inode);
  /// Records the size that the kernel is given in the reply to a setattr.
  void set_size(InodeId inode, uint64_t size);
  /// Records that a write or an fallocate here has made the file at least `size` long.
  void note_growth(InodeId inode, uint64_t size);
  /// Drops an open file's pages if they are older than `attributes`. Call it before the reply to a
  /// lookup or a getattr, on which a read may rely. If it returns false, stale pages may remain, so
  /// the reply must not be cached.
  Task<bool> revalidate(const metadata::Attributes& attributes);
  /// True if the kernel has yet to learn that another node has cut the file to `size`.
  [[nodiscard]] bool is_shrinking(InodeId inode, uint64_t size) const;
  /// Waits while the kernel is learning of a smaller size, which the reply to a write could make it
  /// ignore. Call it before each such reply.
  Task<> wait_before_write_reply(InodeId inode);
  /// Drops pages for the file's shard. The kernel first writes back those that a
  /// mapping has changed.
  Task<bool> drop(const metadata::DropPages& request) override;
  /// Drops all of a file's pages. True if that was done.
  Task<bool> drop_all(InodeId inode);
  [[nodiscard]] bool has_writes(InodeId inode) const {
    return std::ranges::count(writes_, inode, &Write::inode) > 0;
  }

 private:
  struct File {
    /// No cached page is older than the contents with this time. Zero if there are no pages.
    int64_t contents_ns = 0;
    /// The largest size that the kernel may believe the file to have.
    uint64_t size = 0;
    uint32_t opens = 0;
    /// After another node has truncated the file: how many more revalidations delay the
    /// replies to writes.
    uint32_t quiet_revalidations = 0;
    /// When a write was last answered or is due to be, and until when none may be.
    Instant answered_at{};
    Instant quiet_until{};
  };

  /// Drops all of a file's pages and, if it has `grown`, pushes its size. True if that was done.
  Task<bool> refresh(const metadata::Attributes& attributes, bool grown);
  /// True if a write in progress touches any page of `range`.
  [[nodiscard]] bool is_writing(InodeId inode, Range range, bool mapped_only) const;

  Clock& clock_;
  KernelNotifier& notifier_;
  client::Contents& contents_;
  std::unordered_map<InodeId, File> files_;
  size_t open_files_ = 0;
  std::list<Write> writes_;
};

}  // namespace cistern::fuse
