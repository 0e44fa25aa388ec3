// The requests that a client sends to a file's shard about the file's source on backing storage
// (see sources.hpp). The classes in bbd/worker/cache/lazy/ serve them.
#pragma once

#include "bbd/worker/metadata/protocol.hpp"

namespace cistern::lazy {

/// Sent by a reader that has met an unstaged extent. If the buffer does not keep the bytes, the
/// reply is the source, from which the reader takes them itself. If the reply is empty, the reader
/// locates them again.
struct Fetch {
  static constexpr std::string_view kName = "lazy.fetch";
  static constexpr bool kRepeatable = true;
  using Reply = std::optional<metadata::Source>;
  InodeId inode{};
  /// The unstaged mapping, of at most kMaxDataBytes.
  metadata::Mapping mapping;
  /// The node whose store should keep the bytes, if they are to be kept.
  std::optional<NodeId> store_at{};
};

/// Sent by a reader that cannot get stored bytes, because they are damaged or their node is lost.
/// The reply has the bytes, read from the file's source. It fails if the file or the source has
/// changed.
struct Refetch {
  static constexpr std::string_view kName = "lazy.refetch";
  using Reply = Bytes;
  InodeId inode{};
  /// The file's contents_ns, as the reader saw it.
  int64_t contents_ns = 0;
  /// The range of the file, of at most kMaxDataBytes.
  Range range;
};

/// Asks for an inode's source. The reply is empty if it has none.
struct GetSource {
  static constexpr std::string_view kName = "lazy.get_source";
  static constexpr bool kRepeatable = true;
  using Reply = std::optional<metadata::Source>;
  InodeId inode{};
};

/// Gives an inode of a cache its source, once it has been staged in from there or written back to
/// there. ESTALE if it is a file whose contents have changed since.
struct Bind {
  static constexpr std::string_view kName = "lazy.bind";
  using Reply = Done;
  InodeId inode{};
  /// The inode's times when it was copied. If only the ctime has changed since, the inode is bound,
  /// but its attributes have yet to be written back.
  int64_t contents_ns = 0;
  int64_t ctime_ns = 0;
  metadata::Source source;
};

}  // namespace cistern::lazy
