// Fills the kernel's caches for a read-only volume, so that reading its small files takes no FUSE
// requests at all.
//
// The prefiller lists the mount's directories, which gives the kernel the names and attributes. It
// then pushes the bytes of each file of up to 1 MiB into the page cache. It goes through the index
// from the start, until it has used half of the available memory.
#pragma once

#include <fuse_lowlevel.h>

#include <atomic>

#include "bbd/worker/cache/dataset/volume.hpp"

namespace cistern::fuse {

/// Returns the inode number that an item of the index has in the mount.
inline fuse_ino_t inode_of(dataset::ItemId id) { return id + fuse_ino_t{FUSE_ROOT_ID}; }

/// Each DatasetSession has one.
class Prefiller {
 public:
  /// The kernel may block `threads`. `memory_bytes` is the worker's memory limit, which the
  /// kernel's caches count against.
  Prefiller(Clock& clock, ThreadPool& threads, dataset::Volume& volume, std::string mount_point,
            std::optional<uint64_t> memory_bytes);

  /// Begins the first fill, in the background. The mount must already be served.
  void start(fuse_session* session);
  void stop() { stopped_ = true; }
  /// Call it for each lookup and read. 256 of them for files that were pushed show that the kernel
  /// has evicted those, and start another fill.
  void note_miss(dataset::ItemId id);
  /// True for the thread with which the prefiller lists the mount.
  [[nodiscard]] bool is_lister(pid_t thread) const { return thread == lister_; }

 private:
  Task<> fill();
  /// Returns the first item that does not fit in memory.
  [[nodiscard]] dataset::ItemId affordable_end() const;
  Task<> list_directories();
  /// Reads and pushes runs of files, from item `next` on. Two run at once, and share `next`.
  Task<> push_files(dataset::ItemId& next);
  /// Pushes the files from `first` to before `end`, which lie end to end in `bytes`. Blocks.
  void push_run(dataset::ItemId first, dataset::ItemId end, ByteSpan bytes) const;

  Clock& clock_;
  ThreadPool& threads_;
  dataset::Volume& volume_;
  const dataset::Index& index_;
  std::string mount_point_;
  std::optional<uint64_t> memory_bytes_;
  fuse_session* session_ = nullptr;
  /// Only the items before this one are filled.
  dataset::ItemId end_ = 0;
  std::atomic<pid_t> lister_ = -1;
  bool filling_ = false;
  bool stopped_ = false;
  uint32_t misses_ = 0;
  /// The least time between two fills. It doubles with each, so that a node that is short of memory
  /// is not kept busy with them.
  Duration backoff_{};
  Instant backoff_until_{};
};

}  // namespace cistern::fuse
