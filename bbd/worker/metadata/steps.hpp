// The steps of a transaction, from which a client builds mkdir, link, unlink, rmdir and rename.
//
// Each step is a compare-and-swap on its `inode`, and is run by that inode's shard. It fails with
// EAGAIN if it does not find what it expects.
#pragma once

#include <map>
#include <variant>

#include "bbd/worker/metadata/types.hpp"

namespace cistern::metadata {

/// In the directory `inode`, makes `name` refer to `entry`.
struct SwapEntry {
  InodeId inode{};
  std::string name;
  /// The inode that the name must refer to now. kNoInode if the name must not exist.
  InodeId expected{};
  /// The new entry. If its inode is kNoInode, the name is removed.
  Entry entry{};
  /// True in a rename after which the requester's kernel goes on caching the entry, under its new
  /// name. See Leases::note_cached_name().
  bool kernel_keeps_name = false;
};

/// Changes an inode's link count from `expected` to `links`. ENOTEMPTY for the last link to a
/// directory that has entries.
struct SwapLinks {
  InodeId inode{};
  uint32_t expected = 0;
  uint32_t links = 0;
  /// True if the inode loses its name because a rename replaces it. If that was its last name, it
  /// then lingers (see Orphans).
  bool replaced = false;
};

/// Changes a directory's parent from `expected` to `parent`. If the two are equal, it only makes
/// sure that the directory does not move during the transaction.
struct SwapParent {
  InodeId inode{};
  InodeId expected{};
  InodeId parent{};
};

/// Creates a directory, with an id from IssueInodes. A SwapEntry gives it its name.
struct MakeDirectory {
  InodeId inode{};
  uint32_t mode = 0;
  InodeId parent{};
  Owner owner{};
  /// The creating program's umask, which the shard applies to `mode`.
  std::optional<uint16_t> umask{};
};

using Step = std::variant<SwapEntry, SwapLinks, SwapParent, MakeDirectory>;
using Steps = std::vector<Step>;

/// The inode that a step checks and changes.
inline InodeId subject_of(const Step& step) {
  return std::visit([](const auto& any) { return any.inode; }, step);
}

/// Groups steps by the shard that runs them.
inline std::map<NodeId, Steps> by_shard(const Steps& steps) {
  std::map<NodeId, Steps> parts;
  for (const Step& step : steps) parts[shard_of(subject_of(step))].push_back(step);
  return parts;
}

/// Identifies a transaction that spans shards. home_of() gives its driver, which issued the id.
enum class TransactionId : uint64_t {};

}  // namespace cistern::metadata
