#include "bbd/worker/metadata/sources.hpp"

#include "common/base/text.hpp"

namespace cistern::metadata {

const Source* Sources::find(InodeId inode) const {
  const auto found = by_inode_.find(inode);
  return found == by_inode_.end() ? nullptr : &found->second;
}

std::vector<InodeId> Sources::within(const std::string& path) const {
  std::vector<InodeId> inodes;
  for (auto [next, end] = by_path_.equal_range(path); next != end; ++next)
    inodes.push_back(next->second);
  const std::string prefix = path + '/';
  for (auto next = by_path_.lower_bound(prefix);
       next != by_path_.end() && next->first.starts_with(prefix); ++next)
    inodes.push_back(next->second);
  return inodes;
}

void Sources::put(InodeId inode, const Source& source) {
  drop(inode);
  if (source.cached) former.erase(source.path);
  by_path_.emplace(by_inode_.emplace(inode, source).first->second.path, inode);
}

void Sources::drop(InodeId inode) {
  const auto entry = by_inode_.extract(inode);
  if (entry.empty()) return;
  const Source& source = entry.mapped();
  auto listed = by_path_.lower_bound(source.path);
  while (listed->second != inode) ++listed;
  by_path_.erase(listed);
  if (source.cached) former[source.path] = source;
}

}  // namespace cistern::metadata
