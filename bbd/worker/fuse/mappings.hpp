// Finds out which files this node's processes have mapped to share their stores, and remembers what
// went wrong with those.
//
// FUSE tells a server nothing of mmap(2). It only sends the reads that fill a mapping, and later
// the pages that were changed. Programs that talk through a mapping, as SQLite and LMDB do, also
// lock its file. So the first few locks that follow a read look at their process's list of
// mappings.
#pragma once

#include <map>
#include <unordered_map>

#include "bbd/worker/client/metadata_client.hpp"

namespace cistern::fuse {

class Mappings {
 public:
  /// `threads` may be kept waiting.
  Mappings(Pool& threads, client::MetadataClient& client) : threads_(threads), client_(client) {}

  /// `flags` are those of open(2).
  void open(InodeId inode, uint64_t handle, int flags);
  void close(InodeId inode, uint64_t handle);
  void note_read(InodeId inode);

  /// For a thread that asks for a lock: whether the file is known to be mapped on this node.
  Task<bool> is_mapped(InodeId inode, pid_t thread);

  /// For changed pages that could not be written. It holds until the file is closed here.
  Task<> note_lost_stores(InodeId inode, const Error& cause);
  [[nodiscard]] bool has_lost_stores(InodeId inode) const;
  Task<> note_refused_lock(InodeId inode);

  /// For the job's output.
  [[nodiscard]] std::vector<std::string> warnings() const;

 private:
  struct File {
    /// Those through which it can be mapped for writing.
    std::vector<uint64_t> handles{};
    /// How many locks have looked, and how many more are to.
    uint32_t looks = 0;
    uint32_t looks_due = 0;
    bool mapped = false;
    bool lost_stores = false;
  };

  Task<> warn(InodeId inode, std::string text);

  Pool& threads_;
  client::MetadataClient& client_;
  std::unordered_map<InodeId, File> files_;
  size_t open_files_ = 0;
  /// The name of each file that has had a trouble.
  std::map<std::pair<std::string, InodeId>, std::string> troubles_;
};

}  // namespace cistern::fuse
