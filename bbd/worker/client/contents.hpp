// The client's data path: reads, writes, fallocate and fsync on the buffer's files.
//
// A write first appends its bytes to a store, and then *publishes* the extent, which makes it part
// of the file. A read finds the file's extents, in the inode cache or at the file's shard, and
// reads them from their stores. If they were replaced or moved in between, it looks them up again.
#pragma once

#include "bbd/worker/client/metadata_client.hpp"
#include "bbd/worker/client/stores.hpp"
#include "common/report/trace.hpp"
#include "stage/buffer.hpp"

namespace cistern::client {

/// What fallocate(2) does to a range.
struct Allocation {
  /// Makes the range a hole first.
  bool punch = false;
  /// Reserves space for the holes in the range, as unwritten extents.
  bool reserve = false;
  /// With `reserve`, extends the file to the end of the range.
  bool grow = false;
};

/// Each View has one. A call with a `snapshot` works on that snapshot of the file, and by default
/// on the file itself.
class Contents {
 public:
  Contents(Clock& clock, MetadataClient& client, Stores& stores)
      : client_(client), stores_(stores), overcommit_lock_(clock, 1) {}

  /// Returns how many bytes were read, which is short only at the end of the file. Bytes that are
  /// lost or damaged come from the file's source on backing storage if it has one, and otherwise
  /// give EIO, never zeros. If `source` is not null, it is raised to the farthest place that any
  /// byte came from.
  Async<size_t> read(InodeId inode, uint64_t offset, ByteSpan into,
                     metadata::SnapshotId snapshot = {}, report::Source* source = nullptr);
  /// Reads bytes that the file is known to have. ESTALE if it has become too short.
  Async<> read_all(InodeId inode, uint64_t offset, ByteSpan into, report::Source* source);
  /// Writes at `offset`, or without one at the end of the file. The result is short if the buffer
  /// fills, and ENOSPC if it is full. Bytes that replace others, or fill space that allocate() has
  /// reserved, always have room. `mapped` says that they are whole pages of a shared
  /// mapping: see metadata::Publish.
  Async<size_t> write(InodeId inode, std::optional<uint64_t> offset, SharedBytes bytes,
                      bool mapped = false);
  /// Sets `length` bytes of this member's store aside, for writes to a file that have returned
  /// before they are stored. Null if there is not ample room, or no such store.
  std::shared_ptr<store::Quota::Reservation> reserve_writes(InodeId inode, uint64_t length);
  /// Makes writes that such a reservation covers: `bytes` go to each of the `ranges` in turn.
  Async<> write_reserved(InodeId inode, std::span<const Range> ranges, const SharedBytes& bytes);
  /// Does fallocate(2). If there is no room for all of the range, none of it is reserved.
  Async<> allocate(InodeId inode, uint64_t offset, uint64_t length, Allocation what);
  /// Does lseek(2) with SEEK_DATA if `to_data`, and else with SEEK_HOLE.
  Async<uint64_t> seek(InodeId inode, uint64_t offset, bool to_data,
                       metadata::SnapshotId snapshot = {});
  /// Returns the file's attributes and the extents of a range. The answer stops at the end of the
  /// file, and may stop earlier: see metadata::Located::end.
  Async<metadata::Layout> locate(InodeId inode, uint64_t offset, uint64_t length,
                                 metadata::SnapshotId snapshot = {});
  /// Makes all that this worker has written, and the inode's metadata, survive a loss of power and,
  /// if the inode is protected, the loss of a node. EIO if a write made in `epoch` or later may be
  /// lost already. For an open file, `epoch` defaults to that of its first write since it
  /// was last synced.
  Async<> sync(InodeId inode, std::optional<Epoch> epoch = {});
  [[nodiscard]] Epoch epoch() const { return client_.rpc().epoch(); }

  /// Returns the member whose store has the byte at `offset`. Empty for a hole, for a byte that is
  /// not staged in yet, and after an error.
  Task<std::optional<NodeId>> primary_at(InodeId inode, uint64_t offset,
                                         metadata::SnapshotId snapshot = {});
  /// Returns the CRC32C of a range that is whole blocks of one extent in this member's store.
  Task<std::optional<uint32_t>> find_checksum(InodeId inode, Range range,
                                              metadata::SnapshotId snapshot);
  /// Describes the range that starts at `offset`. If its bytes are in this member's store, the
  /// result has a descriptor of their segment's file. Otherwise it has only the length to read in
  /// the usual way. Only for members.
  Async<stage::SegmentHandle> open_segment(InodeId inode, uint64_t offset);
  /// Returns the buffer's capacity and use, which the leader sums over all members.
  Async<store::Space> space();

 private:
  /// Has the shard roll the file back, if a crash has taken its new bytes. Returns `cause` if the
  /// shard cannot be asked.
  Async<> await_rollback(InodeId inode, const Error& cause);
  /// Gets bytes that are not staged in yet. With `keep`, it asks for them to be stored
  /// on this node.
  Async<size_t> fetch(InodeId inode, const metadata::Mapping& unstaged, ByteSpan into, bool keep);
  /// Reads from the file's source what the stores could not give, for the reason `cause`.
  Async<> refetch(const metadata::Attributes& file, uint64_t offset, ByteSpan into,
                  const Error& cause);
  /// Appends to any store with room, and publishes `request` with the new extents. Returns 0 if all
  /// stores are full.
  Async<size_t> write_where_there_is_room(metadata::Publish request, const SharedBytes& bytes);
  /// Stores and publishes an overwrite in a full buffer. Returns 0 if the bytes replace none.
  Async<size_t> overwrite_when_full(metadata::Publish request, ByteView bytes);
  Task<> release_replaced(InodeId inode, uint64_t written, uint64_t every);
  /// Reserves space for each hole from `offset` to `end`, and adds it to `unwritten_extents`.
  Async<> reserve_holes(InodeId inode, uint64_t offset, uint64_t end,
                        std::vector<metadata::Mapping>& unwritten_extents);
  Async<> reserve(InodeId inode, uint64_t offset, uint64_t end,
                  std::vector<metadata::Mapping>& unwritten_extents);

  MetadataClient& client_;
  Stores& stores_;
  /// Writes to a full buffer go one at a time, since each exceeds the capacity until the bytes that
  /// it replaces are released.
  Semaphore overcommit_lock_;
  /// The bytes written in place or spilled to a peer since release_replaced() last asked a shard.
  uint64_t bytes_since_resolve_ = 0;
};

}  // namespace cistern::client
