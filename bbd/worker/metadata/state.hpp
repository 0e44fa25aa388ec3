// A shard's state machine: its inodes, and the changes that its journal records.
#pragma once

#include <functional>
#include <map>
#include <unordered_map>

#include "bbd/worker/metadata/extent_map.hpp"
#include "bbd/worker/metadata/sources.hpp"
#include "bbd/worker/metadata/steps.hpp"

namespace cistern::metadata {

/// What a plain file does without. There are millions of those, so it is kept apart.
struct Extras {
  std::string link_target;
  std::map<std::string, Entry> entries;
  std::map<std::string, Bytes> xattrs;
};

/// What a file's next sync has to know. It is not journaled: after a restart, every file counts as
/// synced.
struct SyncState {
  /// It has bytes that a crash must not cost it.
  bool was_synced = false;
  /// It may have bytes that neither an Undo nor their writer's own sync covers.
  bool has_strays = false;
  /// Writes to it have gone bad, and no sync has said so yet. Until one has, it cannot be read,
  /// since nothing else would show that it has its earlier bytes.
  bool owes_error = false;
  /// One of its Undos has had a source, and it has not been without Undos since.
  bool has_had_source = false;
};

class Inode {
 public:
  Attributes attributes;
  ExtentMap extents;
  SyncState sync;

  [[nodiscard]] const Extras& extras() const;
  Extras& change_extras();

 private:
  std::unique_ptr<Extras> extras_;
};

/// Makes an inode, or sets its attributes.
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
struct EraseExtents {
  InodeId inode{};
  uint64_t begin = 0;
  uint64_t end = 0;
};
/// Without a value, removes it.
struct PutXattr {
  InodeId inode{};
  std::string name;
  std::optional<Bytes> value;
};
/// A transaction that this shard has decided to commit on several. Without steps, it has.
struct PutIntent {
  TransactionId transaction{};
  Steps steps;
};
/// This shard's part of a transaction whose driver has yet to conclude it. Without steps, it has.
struct PutPrepared {
  TransactionId transaction{};
  Steps steps;
};
/// Without a source, it has none any more.
struct PutSource {
  InodeId inode{};
  std::optional<Source> source{};
};
struct PutFormer {
  Source source;
  bool present = true;
};

/// What one change took from a synced file. See UndoLog.
struct Undo {
  std::vector<Mapping> replaced{};
  /// The file's size before, if the change made it longer or shorter.
  std::optional<uint64_t> old_size{};
  /// With that, the lesser of the two sizes.
  uint64_t tail = 0;
  /// The source whose contents the file had until this change.
  std::optional<Source> source{};
};
/// Those that are in a store.
Garbage extents_of(std::span<const Undo> undos);

struct PutUndo {
  InodeId inode{};
  Undo undo;
};
/// Forgets a file's oldest ones. Their extents are the caller's to release.
struct DropUndos {
  InodeId inode{};
  uint64_t count = 0;
};

using Change = std::variant<PutInode, EraseInode, PutEntry, PutExtent, EraseExtents, PutXattr,
                            PutIntent, PutPrepared, PutSource, PutFormer, PutUndo, DropUndos>;
/// One journal record: it happens whole or not at all.
using Changes = std::vector<Change>;

struct State {
  std::unordered_map<InodeId, Inode> inodes;
  std::map<TransactionId, Steps> intents;
  std::map<TransactionId, Steps> prepared;
  Sources sources;
  /// Each file's, oldest first.
  std::map<InodeId, std::vector<Undo>> undos;
  uint64_t extent_count = 0;
  /// Since the process started: changes to inodes, and names that were removed or moved away.
  uint64_t change_count = 0;
  uint64_t departure_count = 0;

  /// Changes are facts, checked before they were made.
  void apply(const Changes& changes, Garbage& garbage);
  /// Emits changes that rebuild this state.
  void describe(const std::function<void(const Changes&)>& emit) const;

  /// ENOENT if there is none.
  [[nodiscard]] Result<const Inode*> find(InodeId id) const;
  [[nodiscard]] Result<const Inode*> find_directory(InodeId id) const;
  [[nodiscard]] Result<const Inode*> find_file(InodeId id) const;
  [[nodiscard]] std::span<const Undo> undos_of(InodeId id) const;
  /// The offset of the first such byte in a range.
  [[nodiscard]] std::optional<uint64_t> first_unstaged(InodeId id, uint64_t begin,
                                                       uint64_t end) const;
};

}  // namespace cistern::metadata
