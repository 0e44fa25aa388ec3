// Keeps the kernel's page cache from showing what a file no longer holds.
//
// Before a read, the kernel asks for attributes unless it has a promise, and drops a file's pages
// if the mtime is new. That is not enough: utimes(2) can hide a change, a second reader does not
// wait for the first one's drop, and an answer is ignored if a write on this node ended meanwhile.
// So when contents have changed, the pages are dropped and the size is pushed before the answer.
#pragma once

#include <unordered_map>

#include "bbd/fs/contents.hpp"
#include "bbd/fuse/notifier.hpp"

namespace cistern::fuse {

class Pages {
 public:
  Pages(Clock& clock, Notifier& notifier, fs::Contents& contents)
      : clock_(clock), notifier_(notifier), contents_(contents) {}

  /// Tells whether the kernel may keep the pages that it has. Unless it is `up_to_date`, the file
  /// may have grown since it last asked.
  Task<bool> open(const meta::Attributes& attributes, bool uses_pages, bool up_to_date);
  void close(InodeId inode);
  /// For what this node does to a file: makes it so long, or at least so long.
  void set_size(InodeId inode, uint64_t size);
  void note_growth(InodeId inode, uint64_t size);
  /// Comes before an answer that a read may rest on. False if the kernel must ask again.
  Task<bool> review(const meta::Attributes& attributes);
  /// Has the kernel write the changed pages of a mapping, and drop all. False if that takes long.
  Task<bool> drop(const meta::Attributes& attributes) { return refresh(attributes, false); }
  /// None of the file's pages is older than the contents of this time.
  [[nodiscard]] int64_t contents_ns(InodeId inode) const;

 private:
  struct File {
    /// No page is older than these contents. Zero if there are no pages.
    int64_t contents_ns = 0;
    /// The most that the kernel may take it to be.
    uint64_t size = 0;
    uint32_t opens = 0;
  };

  Task<bool> refresh(const meta::Attributes& attributes, bool grown);

  Clock& clock_;
  Notifier& notifier_;
  fs::Contents& contents_;
  std::unordered_map<InodeId, File> files_;
  size_t open_files_ = 0;
};

}  // namespace cistern::fuse
