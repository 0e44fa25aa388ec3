// The interface of the buffer as a worker sees it: a file system, with calls for what only the
// buffer can do. bbd/worker/client/buffer_tree.cpp implements it.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "common/base/ids.hpp"
#include "common/system/posix.hpp"
#include "stage/file_system.hpp"

namespace cistern::stage {

/// A file that is created in the buffer before its bytes are, for lazy input or a cache.
struct Stub {
  Copy copy;
  /// The ranges of the source that hold data. The rest are holes.
  std::vector<Range> data{};
};

/// Describes a range of a file's bytes that lie together in the buffer.
struct SegmentHandle {
  uint64_t length = 0;
  /// Reads those bytes, starting at `offset`. It is open only if they are on this node's device.
  Fd file{};
  uint64_t offset = 0;
  /// True if each read of these bytes takes a round trip to another node.
  bool is_remote = false;
};

/// Serves every location for which Location::in_buffer is true.
class BufferFileSystem : public FileSystem {
 public:
  /// Makes files in one directory, all or none, whose bytes are read from their sources later. If
  /// `cached`, they belong to a cache, which may evict those bytes again.
  virtual Async<> create_stubs(std::span<const Stub> stubs, bool cached) = 0;
  /// Records that the directory or link at `copy.destination`, in a cache, is the cached form of
  /// `copy.source`.
  virtual Async<> bind(const Copy& copy) = 0;

  /// Sets a file's Info::drain_tag, which lasts until the file next changes. It does nothing if the
  /// file is no longer as `info` says.
  virtual Task<> set_drain_tag(const Info& info, uint64_t drain_tag) = 0;

  /// Describes the bytes of a file from `offset`, for as far as they lie together. If they are on
  /// this node's device, the handle has a descriptor that reads them from there.
  virtual Async<SegmentHandle> open_segment(const Location& path, uint64_t offset) = 0;
  /// Returns the node that can read a file at `offset` without the network, if there is one.
  virtual Task<std::optional<NodeId>> primary_at(const Location& path, uint64_t offset) = 0;
};

}  // namespace cistern::stage
