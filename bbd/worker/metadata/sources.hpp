// Records the *source* of each of a shard's inodes that has one: the file, directory or link on
// backing storage that it was staged in from, or written back to.
//
// A file has a source only while it has that source's contents, and only such a file has unstaged
// extents. So whatever changes a file's contents must first load all of it.
#pragma once

#include <map>
#include <unordered_map>

#include "bbd/worker/metadata/types.hpp"

namespace cistern::metadata {

/// Part of a shard's State, and so altered only by Changes.
class Sources {
 public:
  using ByPath = std::multimap<std::string_view, InodeId>;

  /// Returns the inode's source, or null if it has none.
  [[nodiscard]] const Source* find(InodeId inode) const;
  [[nodiscard]] const ByPath& by_path() const { return by_path_; }
  /// Returns the inodes whose source is at or under `path`.
  [[nodiscard]] std::vector<InodeId> within(const std::string& path) const;

  void put(InodeId inode, const Source& source);
  /// Removes the inode's source, if it has one. A cache's source moves to `former`.
  void drop(InodeId inode);

  /// The sources that a cache's inodes had before they were changed, moved or removed, by path.
  /// These are the only paths that the cache may remove from its directory on backing storage.
  std::map<std::string, Source> former;

 private:
  std::unordered_map<InodeId, Source> by_inode_;
  ByPath by_path_;
};

}  // namespace cistern::metadata
