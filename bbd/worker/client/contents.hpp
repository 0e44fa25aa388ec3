// The bytes of the buffer's files, as one client reads and writes them.
//
// A write is stored first, and then made part of its file. A read finds out where the bytes are,
// and looks again if they were replaced or moved before it got to them.
#pragma once

#include "bbd/worker/client/metadata_client.hpp"
#include "bbd/worker/client/stores.hpp"
#include "common/report/trace.hpp"
#include "stage/tree.hpp"

namespace cistern::client {

/// What fallocate(2) does to a range.
struct Allocation {
  bool punch = false;
  bool reserve = false;
  bool grow = false;
};

class Contents {
 public:
  Contents(Clock& clock, MetadataClient& client, Stores& stores)
      : client_(client), stores_(stores), squeezer_(clock, 1) {}

  /// Short only at the end of the file. Bytes that are lost or damaged come from the file's source
  /// if it has one, and otherwise give EIO, never zeros. It raises `source`, if there is one, to
  /// the farthest place that it had to go.
  Async<size_t> read(InodeId inode, uint64_t offset, ByteSpan into,
                     metadata::SnapshotId snapshot = {}, report::Source* source = nullptr);
  /// At `offset`, or else at the end of the file. Short if the buffer fills; ENOSPC if it is full.
  /// Bytes that replace others, or fill what was set aside, always have room. See meta::Publish for
  /// `mapped`.
  Async<size_t> write(InodeId inode, std::optional<uint64_t> offset, ByteView bytes,
                      bool mapped = false);
  /// Sets aside all of the range or none.
  Async<> allocate(InodeId inode, uint64_t offset, uint64_t length, Allocation what);
  Async<uint64_t> seek(InodeId inode, uint64_t offset, bool to_data,
                       metadata::SnapshotId snapshot = {});
  /// It stops at the end of the file.
  Async<metadata::Layout> locate(InodeId inode, uint64_t offset, uint64_t length,
                                 metadata::SnapshotId snapshot = {});
  /// Makes all that this worker has written, and the inode's metadata, survive a loss of power
  /// and, if the inode is protected, of a node. EIO if a write from `epoch` on may be lost already;
  /// for an open file, that is the epoch of its first write since it was last synced.
  Async<> sync(InodeId inode, std::optional<Epoch> epoch = {});
  [[nodiscard]] Epoch epoch() const { return client_.rpc().epoch(); }

  Task<std::optional<NodeId>> holder(InodeId inode, uint64_t offset,
                                     metadata::SnapshotId snapshot = {});
  /// See stage::Tree::open_segment.
  Async<stage::SegmentHandle> open_segment(InodeId inode, uint64_t offset);
  /// Summed over all nodes.
  Async<store::Space> space();

 private:
  Async<> await_rollback(InodeId inode, const Error& cause);
  Async<size_t> fetch(InodeId inode, const metadata::Mapping& unstaged, ByteSpan into, bool keep);
  Async<> refetch(const metadata::Attributes& file, uint64_t offset, ByteSpan into,
                  const Error& cause);
  /// These two add the extents to the request.
  Async<size_t> write_where_there_is_room(metadata::Publish request, ByteView bytes);
  Async<size_t> write_in_place(metadata::Publish request, ByteView bytes);
  Task<> make_room(InodeId inode, uint64_t written, uint64_t every);
  Async<> reserve_holes(InodeId inode, uint64_t offset, uint64_t end,
                        std::vector<metadata::Mapping>& unwritten_extents);
  Async<> reserve(InodeId inode, uint64_t offset, uint64_t end,
                  std::vector<metadata::Mapping>& unwritten_extents);

  MetadataClient& client_;
  Stores& stores_;
  /// Writes to a full buffer go one at a time, since each overdraws it for a moment.
  Semaphore squeezer_;
  /// Written for want of room, since a shard was last asked to make some.
  uint64_t squeezed_bytes_ = 0;
};

}  // namespace cistern::client
