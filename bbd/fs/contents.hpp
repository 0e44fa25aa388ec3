// The bytes of the buffer's files, as one worker reads and writes them.
//
// A write goes to this node's store, or to a peer's when that is full, and is then published at the
// file's shard. A read asks the shard where the bytes are and takes at most one hop to each.
#pragma once

#include <optional>
#include <set>

#include "bbd/fabric/rpc.hpp"
#include "bbd/meta/protocol.hpp"
#include "bbd/store/store.hpp"
#include "stage/tree.hpp"

namespace cistern::fs {

class Contents {
 public:
  Contents(fabric::Rpc& rpc, store::Store& store) : rpc_(rpc), store_(store) {}

  /// Short only at the end of the file. Bytes that are lost or damaged give EIO, never zeros.
  Async<size_t> read(InodeId inode, uint64_t offset, ByteSpan into);
  /// At `offset`, or else at the end of the file. Short if the buffer fills; ENOSPC if it is full.
  Async<size_t> write(InodeId inode, std::optional<uint64_t> offset, ByteView bytes);
  /// Makes all that this worker has written, and the inode's metadata, survive a loss of power.
  Async<> sync(InodeId inode);

  Task<std::optional<NodeId>> holder(InodeId inode, uint64_t offset);
  /// See stage::Tree::lend.
  Async<stage::Loan> lend(InodeId inode, uint64_t offset);
  /// Summed over all nodes.
  Async<store::Space> space();

 private:
  Async<> fill(const meta::Located& located, uint64_t offset, ByteSpan into);
  Async<store::Extent> append(ByteView bytes);
  Async<store::Extent> append_anywhere(ByteView bytes);

  fabric::Rpc& rpc_;
  store::Store& store_;
  /// The peer that took the last spilled bytes, counted from this node.
  uint32_t spill_distance_ = 1;
  std::set<NodeId> written_to_;
};

}  // namespace cistern::fs
