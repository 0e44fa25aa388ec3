// The steps of a transaction.
//
// Each is a compare-and-swap on the inode named first, and fails with EAGAIN if it does not find
// what it expects.
#pragma once

#include <map>
#include <variant>

#include "bbd/worker/metadata/types.hpp"

namespace cistern::metadata {

struct SwapEntry {
  InodeId inode{};
  std::string name;
  InodeId expected{};
  /// kNoInode removes the name.
  Entry entry{};
  /// The asker's kernel will go on knowing the entry by this name, as it knew it by its last.
  bool kept = false;
};

/// ENOTEMPTY for the last link to a directory that has entries.
struct SwapLinks {
  InodeId inode{};
  uint32_t expected = 0;
  uint32_t links = 0;
  /// A rename takes its name. See Orphans for what follows from that.
  bool replaced = false;
};

struct SwapParent {
  InodeId inode{};
  InodeId expected{};
  InodeId parent{};
};

struct MakeDirectory {
  InodeId inode{};
  uint32_t mode = 0;
  InodeId parent{};
  Owner owner{};
  /// See newborn.
  std::optional<uint16_t> umask{};
};

using Step = std::variant<SwapEntry, SwapLinks, SwapParent, MakeDirectory>;
using Steps = std::vector<Step>;

inline InodeId subject_of(const Step& step) {
  return std::visit([](const auto& any) { return any.inode; }, step);
}

inline std::map<NodeId, Steps> by_shard(const Steps& steps) {
  std::map<NodeId, Steps> parts;
  for (const Step& step : steps) parts[shard_of(subject_of(step))].push_back(step);
  return parts;
}

enum class TransactionId : uint64_t {};

}  // namespace cistern::metadata
