// Keeps the kernel's page cache from showing what a file no longer holds.
//
// Before a read, the kernel asks for attributes unless it has a promise, and drops a file's pages
// if the mtime is new. That is not enough: utimes(2) can hide a change, a second reader does not
// wait for the first one's drop, and an answer is ignored if a write on this node ended meanwhile.
// So when contents have changed, the pages are dropped and the size is pushed before the answer. A
// smaller size cannot be pushed, so writes wait for a moment while the kernel learns of it.
//
// Mappings and splices ask for nothing. Their pages are dropped at the word of the file's shard:
// see meta::PageCaches.
#pragma once

#include <list>
#include <unordered_map>

#include "bbd/worker/client/contents.hpp"
#include "bbd/worker/fuse/kernel_notifier.hpp"

namespace cistern::fuse {

class Pages final : public client::PageCache {
 public:
  /// One from the kernel, which may have locked its pages.
  struct Write {
    InodeId inode{};
    Range range{};
    bool mapped = false;
  };
  /// Lives until a write has been answered.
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

  /// Tells whether the kernel may keep the pages that it has. Unless it is `up_to_date`, the file
  /// may have grown since it last asked.
  Task<bool> open(const metadata::Attributes& attributes, bool uses_pages, bool up_to_date);
  void close(InodeId inode);
  /// For what this node does to a file: makes it so long, or at least so long.
  void set_size(InodeId inode, uint64_t size);
  void note_growth(InodeId inode, uint64_t size);
  /// Comes before an answer that a read may rest on. False if the kernel must ask again.
  Task<bool> review(const metadata::Attributes& attributes);
  /// Comes before the answer to a write, which could make the kernel ignore a smaller size.
  Task<> await_turn_to_answer(InodeId inode);
  /// The kernel first writes those that a mapping has changed.
  Task<bool> drop(const metadata::DropPages& request) override;

 private:
  struct File {
    /// No page is older than these contents. Zero if there are no pages.
    int64_t contents_ns = 0;
    /// The most that the kernel may take it to be.
    uint64_t size = 0;
    uint32_t opens = 0;
    /// After another node has cut it short: for how many more reviews writes are held back.
    uint32_t quiet_reviews = 0;
    /// When a write was last answered, and until when none is.
    Instant answered_at{};
    Instant quiet_until{};
  };

  Task<bool> refresh(const metadata::Attributes& attributes, bool grown);
  [[nodiscard]] bool is_writing(InodeId inode, Range range, bool mapped_only) const;

  Clock& clock_;
  KernelNotifier& notifier_;
  client::Contents& contents_;
  std::unordered_map<InodeId, File> files_;
  size_t open_files_ = 0;
  std::list<Write> writes_;
};

}  // namespace cistern::fuse
