// Detects the files that this node's processes have mapped shared and writable, and collects
// warnings about them. Nodes cannot share memory, so a shard refuses a lock on a file that another
// node has both locked and mapped in that way. A "store" here is a write to mapped memory.
//
// FUSE tells a server nothing of mmap(2). It only sends the reads that fill a mapping, and later
// the pages that were changed. But programs that communicate through a mapping, as SQLite and LMDB
// do, also lock its file. So the first four locks after a read each check /proc/<id>/maps.
#pragma once

#include <map>
#include <unordered_map>

#include "bbd/worker/client/metadata_client.hpp"

namespace cistern::fuse {

/// Each mount has one, in its Mounted.
class Mappings {
 public:
  /// `threads` read /proc, which may block them for long.
  Mappings(ThreadPool& threads, client::MetadataClient& client)
      : threads_(threads), client_(client) {}

  /// Call it for each open file. `flags` are those of open(2).
  void open(InodeId inode, uint64_t handle, int flags);
  void close(InodeId inode, uint64_t handle);
  /// Call it for each read, since that may be filling a new mapping.
  void note_read(InodeId inode);

  /// True if the file is known to be mapped on this node. Call it when `thread` asks for a lock: it
  /// may check that thread's mappings.
  Task<bool> is_mapped(InodeId inode, pid_t thread);

  /// Records that a mapping's dirty pages could not be written, and adds a warning.
  /// has_lost_stores() is then true until the file is closed here.
  Task<> note_lost_stores(InodeId inode, const Error& cause);
  [[nodiscard]] bool has_lost_stores(InodeId inode) const;
  /// Adds a warning that a lock was refused because another node has the file mapped.
  Task<> note_refused_lock(InodeId inode);

  /// Returns lines for the job's output. Each kind of warning names at most ten files.
  [[nodiscard]] std::vector<std::string> warnings() const;

 private:
  struct File {
    /// The open handles through which the file can be mapped for writing.
    std::vector<uint64_t> handles{};
    /// How many locks have checked /proc, and how many more are to.
    uint32_t checks = 0;
    uint32_t checks_due = 0;
    bool mapped = false;
    bool lost_stores = false;
  };

  Task<> warn(InodeId inode, std::string text);

  ThreadPool& threads_;
  client::MetadataClient& client_;
  std::unordered_map<InodeId, File> files_;
  size_t open_files_ = 0;
  /// The name of each file with a warning, keyed by the warning's text and the inode.
  std::map<std::pair<std::string, InodeId>, std::string> problems_;
};

}  // namespace cistern::fuse
