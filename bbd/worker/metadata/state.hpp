// A shard's state machine. State is all that the shard's journal preserves, and a Change is one
// alteration of it. Applying the journal's Changes in order rebuilds the State.
#pragma once

#include <functional>
#include <map>
#include <unordered_map>

#include "bbd/worker/metadata/extent_map.hpp"
#include "bbd/worker/metadata/sources.hpp"
#include "bbd/worker/metadata/steps.hpp"

namespace cistern::metadata {

/// The parts of an inode that most regular files do not need. There may be millions of such files,
/// so these are allocated separately, on first use.
struct Extras {
  std::string link_target;
  std::map<std::string, Entry> entries;
  std::map<std::string, Bytes> xattrs;
};

/// What a file's next sync has to know. It is not journaled: after a restart, every file counts as
/// synced.
struct SyncState {
  /// True if the file has bytes that a crash must not lose. Changes to it then get Undos.
  bool was_synced = false;
  /// True if the file may have bytes that neither an Undo nor their writer's own sync covers. Its
  /// next sync then makes all of its bytes durable.
  bool has_uncovered_bytes = false;
  /// True if writes to the file were corrupted and rolled back, and no sync has reported that yet.
  /// Until one has, reads fail, since nothing else would show that the file has its earlier bytes.
  bool has_unreported_error = false;
  /// True from when the file gets an Undo with a source until it has no Undos left.
  bool has_had_source = false;
};

/// An inode as its shard keeps it.
class Inode {
 public:
  Attributes attributes;
  ExtentMap extents;
  SyncState sync;

  /// Returns empty Extras if the inode has none.
  [[nodiscard]] const Extras& extras() const;
  /// Returns the Extras for changing, and allocates them if need be.
  Extras& change_extras();

 private:
  std::unique_ptr<Extras> extras_;
};

/// Creates an inode, or sets its attributes. A file whose contents_ns changes loses its source.
struct PutInode {
  Attributes attributes;
  std::string link_target{};
};
struct EraseInode {
  InodeId inode{};
};
/// Sets a name in a directory, or removes it if the entry's inode is kNoInode.
struct PutEntry {
  InodeId directory{};
  NamedEntry named;
};
struct PutExtent {
  InodeId inode{};
  Mapping mapping;
};
/// Makes the range [begin, end) of a file a hole.
struct EraseExtents {
  InodeId inode{};
  uint64_t begin = 0;
  uint64_t end = 0;
};
/// Sets an extended attribute, or removes it if there is no value.
struct PutXattr {
  InodeId inode{};
  std::string name;
  std::optional<Bytes> value;
};
/// Records that this member, as a transaction's driver, has decided to commit it. With no steps, it
/// records that the commit is complete.
struct PutIntent {
  TransactionId transaction{};
  Steps steps;
};
/// Records this shard's prepared steps of a transaction. With no steps, it records that the
/// transaction has been applied or aborted here.
struct PutPrepared {
  TransactionId transaction{};
  Steps steps;
};
/// Sets an inode's source, or removes it if `source` is empty.
struct PutSource {
  InodeId inode{};
  std::optional<Source> source{};
};
/// Adds a source to Sources::former, or removes it if `present` is false.
struct PutFormer {
  Source source;
  bool present = true;
};

/// What is needed to undo one change to a synced file. See UndoLog.
struct Undo {
  /// The mappings that the change removed.
  std::vector<Mapping> replaced{};
  /// The file's size before the change, if that made it longer or shorter.
  std::optional<uint64_t> old_size{};
  /// The lesser of the old size and the new. It has a meaning only with `old_size`.
  uint64_t tail = 0;
  /// The source whose contents the file had until this change.
  std::optional<Source> source{};
};
/// Returns the extents that the Undos keep, except for unstaged ones.
Garbage extents_of(std::span<const Undo> undos);

struct PutUndo {
  InodeId inode{};
  Undo undo;
};
/// Forgets a file's `count` oldest Undos. The caller must release their extents.
struct DropUndos {
  InodeId inode{};
  uint64_t count = 0;
};

using Change = std::variant<PutInode, EraseInode, PutEntry, PutExtent, EraseExtents, PutXattr,
                            PutIntent, PutPrepared, PutSource, PutFormer, PutUndo, DropUndos>;
/// One journal record. Its changes survive a crash all together or not at all.
using Changes = std::vector<Change>;

/// Each Shard owns one.
struct State {
  std::unordered_map<InodeId, Inode> inodes;
  /// The transactions that this member has decided to commit, and has yet to complete.
  std::map<TransactionId, Steps> intents;
  /// This shard's steps of the transactions that have been prepared, and not yet concluded.
  std::map<TransactionId, Steps> prepared;
  Sources sources;
  /// The Undos of each file that has any, oldest first.
  std::map<InodeId, std::vector<Undo>> undos;
  uint64_t extent_count = 0;
  /// How many times an inode has been changed or erased since this process started.
  uint64_t change_count = 0;
  /// How many names have been removed or renamed away since this process started.
  uint64_t removed_name_count = 0;

  /// Applies changes, and adds the extents that they leave unreferenced to `garbage`. It checks
  /// nothing, so the changes must be valid for this state.
  void apply(const Changes& changes, Garbage& garbage);
  /// Emits changes that rebuild this state from an empty one, for compacting the journal.
  void describe(const std::function<void(const Changes&)>& emit) const;

  /// These three give ENOENT if there is no such inode. The last two also fail if it is not a
  /// directory, or not a regular file.
  [[nodiscard]] Result<const Inode*> find(InodeId id) const;
  [[nodiscard]] Result<const Inode*> find_directory(InodeId id) const;
  [[nodiscard]] Result<const Inode*> find_file(InodeId id) const;
  [[nodiscard]] std::span<const Undo> undos_of(InodeId id) const;
  /// Returns the offset of the first unstaged byte in a range of a file, if there is one.
  [[nodiscard]] std::optional<uint64_t> first_unstaged(InodeId id, uint64_t begin,
                                                       uint64_t end) const;
};

}  // namespace cistern::metadata
