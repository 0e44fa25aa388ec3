// Which of one shard's inodes stand for something on backing storage.
//
// A file has a source only while it has that source's contents, and only such a file has unstaged
// extents. So whatever changes its contents brings all of it in first.
#pragma once

#include <map>
#include <unordered_map>

#include "bbd/worker/metadata/types.hpp"

namespace cistern::metadata {

class Sources {
 public:
  using ByPath = std::multimap<std::string_view, InodeId>;

  /// Null if it has none.
  [[nodiscard]] const Source* find(InodeId inode) const;
  [[nodiscard]] const ByPath& by_path() const { return by_path_; }
  /// Those whose source is at or under a path.
  [[nodiscard]] std::vector<InodeId> within(const std::string& path) const;

  void put(InodeId inode, const Source& source);
  void drop(InodeId inode);

  /// What a cache's inodes stood for before they were changed, moved or removed, by path. It is all
  /// that the cache may remove from its directory.
  std::map<std::string, Source> former;

 private:
  std::unordered_map<InodeId, Source> by_inode_;
  ByPath by_path_;
};

}  // namespace cistern::metadata
