// Tracks the dentry under which the kernel last saw each directory that it knows.
//
// The kernel keeps a directory under one name only. If a lookup finds it under another, the kernel
// has to move it there. It cannot do so in the middle of a rename(2), which then fails with ESTALE.
// So when another node has moved a directory, the lookup first invalidates the old name.
#pragma once

#include <map>

#include "bbd/worker/client/names.hpp"

namespace cistern::fuse {

/// Each mount has one, in its Mounted.
class DirectoryDentries {
 public:
  /// Returns the dentry that the kernel has for a directory, if its parent is not that of `now`.
  [[nodiscard]] std::optional<client::Dentry> stale_dentry(InodeId inode,
                                                           const client::Dentry& now) const;

  /// Counts a lookup. Call it before each reply that gives the kernel an entry, of any type.
  void note(const client::Dentry& dentry, const metadata::Attributes& attributes);
  /// Exchanges what two dentries name. Call it after a rename through this mount.
  void swap(const client::Dentry& one, const client::Dentry& other);
  /// Records that a dentry names nothing any more.
  void vacate(const client::Dentry& dentry);
  /// Takes `lookups` off the inode's count, for a FORGET. The directory is dropped only at zero,
  /// since the kernel may have looked it up again after it sent that request.
  void forget(InodeId inode, uint64_t lookups);

 private:
  void drop(InodeId inode);
  void put(const client::Dentry& dentry, InodeId inode);
  [[nodiscard]] InodeId at(const client::Dentry& dentry) const;

  std::map<InodeId, client::Dentry> dentries_;
  std::map<client::Dentry, InodeId> directories_;
  /// The kernel's count of lookups, for each directory.
  std::map<InodeId, uint64_t> lookups_;
};

}  // namespace cistern::fuse
