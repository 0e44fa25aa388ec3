// Fills the kernel's caches for a sealed mount, so that a reader of small files never leaves it.
//
// Listing a directory gives the kernel its entries' names and attributes, and their bytes are then
// pushed after them. It takes at most half of the memory that is free, from the first file on.
#pragma once

#include <fuse_lowlevel.h>

#include <atomic>

#include "bbd/worker/cache/dataset/volume.hpp"

namespace cistern::fuse {

inline fuse_ino_t inode_of(dataset::ItemId id) { return id + fuse_ino_t{FUSE_ROOT_ID}; }

class Prefiller {
 public:
  /// `threads` may block. `memory_bytes` is the worker's limit, which these caches count against.
  Prefiller(Clock& clock, Pool& threads, dataset::Volume& volume, std::string mount_point,
            std::optional<uint64_t> memory_bytes);

  void start(fuse_session* session);
  void stop() { stopped_ = true; }
  /// For each lookup and read. Many for what it has filled show that the kernel has dropped that.
  void note_miss(dataset::ItemId id);
  /// Whether a request comes from the thread with which it lists the mount.
  [[nodiscard]] bool is_lister(pid_t thread) const { return thread == lister_; }

 private:
  Task<> fill();
  [[nodiscard]] dataset::ItemId affordable_end() const;
  Task<> list_directories();
  Task<> store_in_turn(dataset::ItemId& next);
  void store(dataset::ItemId first, dataset::ItemId end, ByteSpan bytes) const;

  Clock& clock_;
  Pool& threads_;
  dataset::Volume& volume_;
  const dataset::Index& index_;
  std::string mount_point_;
  std::optional<uint64_t> memory_bytes_;
  fuse_session* session_ = nullptr;
  /// It fills the items before this one.
  dataset::ItemId end_ = 0;
  std::atomic<pid_t> lister_ = -1;
  bool filling_ = false;
  bool stopped_ = false;
  uint32_t misses_ = 0;
  /// Doubles with each fill, so that a node that is short of memory is not kept busy with them.
  Duration rest_{};
  Instant resting_until_{};
};

}  // namespace cistern::fuse
