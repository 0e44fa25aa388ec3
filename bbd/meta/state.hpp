// A shard's state machine: its inodes, and the changes that its journal records.
#pragma once

#include <functional>
#include <map>
#include <unordered_map>

#include "bbd/meta/extent_map.hpp"

namespace cistern::meta {

struct Inode {
  Attributes attributes;
  std::string link_target;
  std::map<std::string, Entry> entries;
  ExtentMap extents;
};

/// Makes an inode, or sets its attributes. Extents past the new size are dropped.
struct PutInode {
  Attributes attributes;
  std::string link_target{};
};
struct EraseInode {
  InodeId inode{};
};
/// kNoInode removes the name.
struct PutEntry {
  InodeId directory{};
  NamedEntry named;
};
struct PutExtent {
  InodeId inode{};
  Mapping mapping;
};
/// A transaction that this shard has decided to commit on several. Without steps, it has.
struct PutIntent {
  TransactionId transaction{};
  Steps steps;
};
struct ReserveSerials {
  uint64_t limit = 0;
};

using Change = std::variant<PutInode, EraseInode, PutEntry, PutExtent, PutIntent, ReserveSerials>;
/// One journal record: it happens whole or not at all.
using Changes = std::vector<Change>;

struct State {
  std::unordered_map<InodeId, Inode> inodes;
  std::map<TransactionId, Steps> intents;
  /// No inode or transaction has a serial number this high.
  uint64_t serial_limit = 0;

  /// Changes are facts, checked before they were made.
  void apply(const Changes& changes, Garbage& garbage);
  /// Emits changes that rebuild this state.
  void describe(const std::function<void(const Changes&)>& emit) const;

  /// ENOENT if there is none.
  [[nodiscard]] Result<const Inode*> find(InodeId id) const;
  [[nodiscard]] Result<const Inode*> find_directory(InodeId id) const;
  [[nodiscard]] Result<const Inode*> find_file(InodeId id) const;
};

/// Attributes after a change to the contents. Every change gets a new mtime, by which the kernels
/// of other nodes know to drop their cached pages.
Attributes modified(Attributes attributes, int64_t now_ns);
Attributes newborn(InodeId inode, uint32_t mode, InodeId parent, int64_t now_ns);

/// Checks a transaction's steps against the state, and returns the changes that they make.
Result<Changes> plan_steps(const State& state, const Steps& steps, int64_t now_ns);

}  // namespace cistern::meta
