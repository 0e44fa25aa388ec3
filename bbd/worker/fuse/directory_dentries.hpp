// Where the kernel last saw each directory that it knows.
//
// It keeps a directory under one name only. To find one at a new place it has to move it there, and
// cannot in the middle of a rename(2), which then fails with ESTALE. So when another node has moved
// a directory, the old name is taken from the kernel first.
#pragma once

#include <map>

#include "bbd/worker/client/names.hpp"

namespace cistern::fuse {

class DirectoryPlaces {
 public:
  /// The old place of a directory that has turned up under another parent.
  [[nodiscard]] std::optional<client::Dentry> left_behind(InodeId inode,
                                                          const client::Dentry& now) const;

  /// Comes before each reply that gives the kernel an entry.
  void note(const client::Dentry& place, const metadata::Attributes& attributes);
  /// For the kernel's own renames.
  void swap(const client::Dentry& one, const client::Dentry& other);
  void vacate(const client::Dentry& place);
  /// The kernel may have looked it up again since it sent this.
  void forget(InodeId inode, uint64_t lookups);

 private:
  void drop(InodeId inode);
  void put(const client::Dentry& place, InodeId inode);
  [[nodiscard]] InodeId at(const client::Dentry& place) const;

  std::map<InodeId, client::Dentry> places_;
  std::map<client::Dentry, InodeId> directories_;
  std::map<InodeId, uint64_t> lookups_;
};

}  // namespace cistern::fuse
