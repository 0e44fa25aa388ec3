// The requests that a node's mount serves ("mount.*"). Those that metadata shards serve are in
// protocol.hpp.
#pragma once

#include "bbd/worker/metadata/steps.hpp"
#include "common/base/range.hpp"

namespace cistern::metadata {

/// From a shard, to take back the node's lease on an inode. The node replies once it has flushed
/// its writes to the inode, has said whether it has it open, and has dropped the inode and these
/// `names` in it from its own cache and from its kernel's.
struct Recall {
  static constexpr std::string_view kName = "mount.recall";
  using Reply = Done;
  InodeId inode{};
  std::vector<std::string> names{};
};

/// From a shard: the node's kernel is to drop a file's pages in a range. For kWholeFile it also
/// learns the size, if that has grown. The reply is false if the drop has begun but not finished.
struct DropPages {
  static constexpr std::string_view kName = "mount.drop_pages";
  static constexpr bool kRepeatable = true;
  using Reply = bool;
  Attributes file;
  Range range;
};

/// From a shard that has restarted, and so knows of no lease, open file or lock. The node replies
/// once it has given up its leases from that shard, and has told it again of its open files and
/// locks.
struct ReclaimState {
  static constexpr std::string_view kName = "mount.reclaim_state";
  static constexpr bool kRepeatable = true;
  using Reply = Done;
  NodeId shard{};
};

/// From a shard, which has kept these nameless files for a minute or more because this node has
/// open references to them. The node sends a SetOpenReference for each that it does not have open,
/// as happens when the reply to its Create was lost.
struct RevalidateOpenReferences {
  static constexpr std::string_view kName = "mount.revalidate_open_references";
  using Reply = Done;
  std::vector<InodeId> inodes;
};

/// From a client::Sweeper, before it looks for stored bytes that no file will ever use. The node
/// replies once the writes that it has begun have reached their shards, or have failed.
struct FinishWrites {
  static constexpr std::string_view kName = "mount.finish_writes";
  using Reply = Done;
};

/// From a node that finds the buffer full: flush all writes made under write leases. They may
/// replace old bytes, whose space is then freed.
struct FlushAll {
  static constexpr std::string_view kName = "mount.flush_all";
  using Reply = Done;
};

}  // namespace cistern::metadata
