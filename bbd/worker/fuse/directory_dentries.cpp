#include "bbd/worker/fuse/directory_dentries.hpp"

#include <sys/stat.h>

namespace cistern::fuse {

std::optional<client::Dentry> DirectoryDentries::stale_dentry(InodeId inode,
                                                              const client::Dentry& now) const {
  const auto known = dentries_.find(inode);
  if (known == dentries_.end() || known->second.directory == now.directory) return std::nullopt;
  return known->second;
}

void DirectoryDentries::note(const client::Dentry& dentry, const metadata::Attributes& attributes) {
  if (S_ISDIR(attributes.mode)) ++lookups_[attributes.inode];
  put(dentry, S_ISDIR(attributes.mode) ? attributes.inode : metadata::kNoInode);
}

void DirectoryDentries::swap(const client::Dentry& one, const client::Dentry& other) {
  const InodeId first = at(one);
  put(one, at(other));
  put(other, first);
}

void DirectoryDentries::vacate(const client::Dentry& dentry) { drop(at(dentry)); }

void DirectoryDentries::forget(InodeId inode, uint64_t lookups) {
  const auto known = lookups_.find(inode);
  if (known == lookups_.end()) return;
  known->second -= std::min(known->second, lookups);
  if (known->second > 0) return;
  lookups_.erase(known);
  drop(inode);
}

void DirectoryDentries::drop(InodeId inode) {
  if (const auto known = dentries_.extract(inode)) directories_.erase(known.mapped());
}

void DirectoryDentries::put(const client::Dentry& dentry, InodeId inode) {
  if (at(dentry) == inode) return;
  vacate(dentry);
  if (inode == metadata::kNoInode) return;
  drop(inode);
  dentries_[inode] = dentry;
  directories_[dentry] = inode;
}

InodeId DirectoryDentries::at(const client::Dentry& dentry) const {
  const auto known = directories_.find(dentry);
  return known == directories_.end() ? metadata::kNoInode : known->second;
}

}  // namespace cistern::fuse
