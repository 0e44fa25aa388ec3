// What is asked of a file's shard about its source on backing storage. bbd/lazy/ answers.
#pragma once

#include "bbd/worker/metadata/protocol.hpp"

namespace cistern::lazy {

/// For a reader that has met an unstaged extent. The reply has the bytes if the buffer does not
/// keep them; otherwise the reader looks again.
struct Fetch {
  static constexpr std::string_view kName = "lazy.fetch";
  static constexpr bool kRepeatable = true;
  using Reply = std::optional<Bytes>;
  InodeId inode{};
  /// Of at most kMaxDataBytes.
  metadata::Mapping mapping;
  /// The node that should keep them, if any should.
  std::optional<NodeId> store_at{};
};

/// For a reader that cannot get stored bytes, since they are damaged or their node is lost. The
/// reply has them from the file's source. It fails unless both are unchanged.
struct Refetch {
  static constexpr std::string_view kName = "lazy.refetch";
  using Reply = Bytes;
  InodeId inode{};
  /// The file's, as the reader saw it.
  int64_t contents_ns = 0;
  /// Of at most kMaxDataBytes.
  Range range;
};

struct GetSource {
  static constexpr std::string_view kName = "lazy.get_source";
  static constexpr bool kRepeatable = true;
  using Reply = std::optional<metadata::Source>;
  InodeId inode{};
};

/// Says that a cache's inode is on backing storage. ESTALE if a file's contents are no longer
/// those that went there.
struct Bind {
  static constexpr std::string_view kName = "lazy.bind";
  using Reply = Done;
  InodeId inode{};
  int64_t contents_ns = 0;
  int64_t ctime_ns = 0;
  metadata::Source source;
};

}  // namespace cistern::lazy
