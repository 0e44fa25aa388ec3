// What has been written to one shard's files while another node had them open.
//
// A kernel sends the stores to a shared mapping as whole pages. If another node has written to such
// a page since the kernel read it, taking the page would undo that write. This finds those pages.
#pragma once

#include <unordered_map>

#include "bbd/meta/orphans.hpp"
#include "bbd/meta/protocol.hpp"

namespace cistern::meta {

class RecentWrites {
 public:
  explicit RecentWrites(const Orphans& orphans) : orphans_(orphans) {}

  /// `file` has the attributes that the write gave it.
  void note(const Attributes& file, Asker writer, Stretch range);
  /// Comes after a node has closed the file.
  void note_close(InodeId inode);

  /// Whether any but `node` has written in `range` since the file had the contents of `since_ns`.
  [[nodiscard]] bool conflicts(InodeId inode, Asker node, Stretch range, int64_t since_ns) const;
  /// The contents_ns of the last write by any but `node`, or 0.
  [[nodiscard]] int64_t last_by_others(InodeId inode, Asker node) const;

 private:
  struct Write {
    Stretch range;
    int64_t contents_ns = 0;
    /// None for staging, and for the writes of several nodes that were joined.
    Asker writer;
  };
  struct Log {
    /// The oldest first.
    std::vector<Write> writes;
    /// The time of the last write by any but the last writer.
    int64_t previous_writer_ns = 0;
  };

  static void shorten(std::vector<Write>& writes);

  const Orphans& orphans_;
  std::unordered_map<InodeId, Log> files_;
};

}  // namespace cistern::meta
