// What workers ask of each other's metadata shards. A request goes to the shard of its first inode.
#pragma once

#include "bbd/worker/metadata/steps.hpp"
#include "common/base/range.hpp"

namespace cistern::metadata {

/// An answer, and the lease on the inode that it is about.
template <class T>
struct Leased {
  T value{};
  Lease lease = Lease::kNone;
};

// Names.

struct Found {
  /// kNoInode if there is no such name.
  Entry entry;
  /// Present if the inode is on the directory's shard, and nobody is changing it.
  std::optional<Leased<Attributes>> attributes{};
};

struct Lookup {
  static constexpr std::string_view kName = "meta.lookup";
  static constexpr bool kRepeatable = true;
  using Reply = Leased<Found>;
  InodeId inode{};
  std::string name;
  Requester requester{};
};

struct Page {
  std::vector<NamedEntry> entries;
  bool last = false;
};

/// The next entries by name.
struct List {
  static constexpr std::string_view kName = "meta.list";
  static constexpr bool kRepeatable = true;
  using Reply = Leased<Page>;
  InodeId inode{};
  std::string after;
  Requester requester{};
};

/// Makes anything but a directory, on its directory's shard.
struct Create {
  static constexpr std::string_view kName = "meta.create";
  using Reply = Leased<Attributes>;
  InodeId directory{};
  std::string name;
  uint32_t mode = 0;
  Owner owner{};
  std::string link_target{};
  uint32_t device = 0;
  /// Also counts as a SetOpenReference.
  bool open = false;
  /// Also counts as a BeginWriting, with kMakersHandle.
  bool unfinished = false;
  Requester requester{};
  /// See newborn.
  std::optional<uint16_t> umask{};
};

/// Ids for what is to be made in a directory: for a CreateBatch, since bytes are stored in their
/// files' names, or for a MakeDirectory.
struct IssueInodes {
  static constexpr std::string_view kName = "meta.issue_inodes";
  static constexpr bool kRepeatable = true;
  using Reply = std::vector<InodeId>;
  InodeId directory{};
  uint32_t count = 0;
  /// By default, the directory's.
  std::optional<Protection> protection{};
};

inline constexpr Range kWholeFile{0, kMaxFileBytes};
struct NewFile {
  std::string name;
  InodeId inode{};
  uint32_t permissions = 0;
  int64_t mtime_ns = 0;
  uint64_t origin = 0;
  std::vector<store::Extent> extents{};
  /// Where its bytes come from.
  std::optional<Source> source{};
  /// In place of extents: which of the source's bytes are no hole.
  std::vector<Range> data{};
};

/// Makes finished files, all or none. If it refuses them, it releases their bytes.
struct CreateBatch {
  static constexpr std::string_view kName = "meta.plant";
  using Reply = Done;
  InodeId directory{};
  Owner owner{};
  std::vector<NewFile> files{};
};

/// A whole transaction on one shard: checks and applies steps, all or none.
struct Commit {
  static constexpr std::string_view kName = "meta.commit";
  using Reply = Done;
  Steps steps;
  Requester requester{};
};

/// Has a worker drive a transaction over several shards. See Transactions.
struct Drive {
  static constexpr std::string_view kName = "meta.drive";
  using Reply = Done;
  Steps steps;
  Requester requester{};
};

/// Checks steps, recalls the leases on their inodes and locks those, against readers too. That
/// lasts, through any crash, until the transaction is concluded.
struct Prepare {
  static constexpr std::string_view kName = "meta.prepare";
  using Reply = Done;
  TransactionId transaction{};
  Steps steps;
  Requester requester{};
};

/// Applies what was prepared, or gives it up. Saying so again changes nothing.
struct Conclude {
  static constexpr std::string_view kName = "meta.conclude";
  using Reply = Done;
  TransactionId transaction{};
  bool apply = false;
  Requester requester{};
};

/// The transactions that a worker drives. One of its own that is not listed will never be applied.
struct ListTransactions {
  static constexpr std::string_view kName = "meta.list_transactions";
  using Reply = std::vector<TransactionId>;
};

// Inodes.

struct GetAttributes {
  static constexpr std::string_view kName = "meta.get";
  static constexpr bool kRepeatable = true;
  using Reply = Leased<Attributes>;
  InodeId inode{};
  Requester requester{};
};

/// With nothing to set, it changes the ctime alone.
struct SetAttributes {
  static constexpr std::string_view kName = "meta.set";
  using Reply = Attributes;
  InodeId inode{};
  std::optional<uint32_t> permissions{};
  std::optional<uint32_t> uid{};
  std::optional<uint32_t> gid{};
  std::optional<uint64_t> size{};
  std::optional<int64_t> atime_ns{};
  std::optional<int64_t> mtime_ns{};
  uint64_t origin = 0;
  Requester requester{};
  /// For a file that has just been staged in from there.
  std::optional<Source> source{};
  /// With `permissions`. See CreationMode.
  uint16_t requested = 0;
};

/// See stage::Tree::drain_tag. No program sees it, so it changes no time. ESTALE if the rest
/// differs.
struct SetDrainTag {
  static constexpr std::string_view kName = "meta.set_mark";
  using Reply = Done;
  InodeId inode{};
  uint64_t drain_tag = 0;
  int64_t contents_ns = 0;
  int64_t mtime_ns = 0;
  uint32_t permissions = 0;
  Requester requester{};
};

struct ReadLink {
  static constexpr std::string_view kName = "meta.read_link";
  static constexpr bool kRepeatable = true;
  using Reply = Leased<std::string>;
  InodeId inode{};
  Requester requester{};
};

struct GetXattrs {
  static constexpr std::string_view kName = "meta.get_xattrs";
  static constexpr bool kRepeatable = true;
  using Reply = Leased<std::vector<Xattr>>;
  InodeId inode{};
  Requester requester{};
};

/// Without a value, removes it.
struct SetXattr {
  static constexpr std::string_view kName = "meta.set_xattr";
  using Reply = Done;
  InodeId inode{};
  std::string name;
  std::optional<Bytes> value{};
  /// Those of setxattr(2).
  int flags = 0;
  Requester requester{};
};

/// Says whether a node has a file open. A file outlives its last name until no node has. Closing
/// ends a write lease, and the reply is what is left of it. It waits for no other node.
struct SetOpenReference {
  static constexpr std::string_view kName = "meta.hold";
  static constexpr bool kRepeatable = true;
  using Reply = Lease;
  InodeId inode{};
  NodeId node{};
  bool open = false;
};

/// For a message: a name that the inode has on its own shard. It searches the whole shard.
struct FindName {
  static constexpr std::string_view kName = "meta.find_name";
  using Reply = std::string;
  InodeId inode{};
};

// Contents.

/// Makes stored bytes part of a file: at `offset`, or else at its end. If it refuses them, it
/// releases them. A write lease that comes with the reply also counts as a SetOpenReference.
struct Publish {
  static constexpr std::string_view kName = "meta.publish";
  using Reply = Leased<Attributes>;
  InodeId inode{};
  std::optional<uint64_t> offset;
  std::vector<store::Extent> extents;
  Requester requester{};
  /// They are whole pages of a shared mapping. EBUSY if another node has changed them meanwhile.
  bool mapped = false;
};

/// Writes made under a write lease, in order. It may be sent again until the next has been, and
/// waits for no other node. The reply has the file's stored bytes. ESTALE if the lease was lost.
struct Flush {
  static constexpr std::string_view kName = "meta.flush";
  using Reply = Leased<uint64_t>;
  InodeId inode{};
  NodeId node{};
  std::vector<Mapping> mappings{};
  /// The ctime that the last of them gave the file.
  int64_t written_ns = 0;
};

struct Layout {
  Attributes attributes;
  Located located;
};

/// With a lease, the answer may go on past the range.
struct Locate {
  static constexpr std::string_view kName = "meta.locate";
  static constexpr bool kRepeatable = true;
  using Reply = Leased<Layout>;
  InodeId inode{};
  uint64_t offset = 0;
  uint64_t length = 0;
  SnapshotId snapshot{};
  Requester requester{};
};

/// SEEK_DATA or SEEK_HOLE.
struct Seek {
  static constexpr std::string_view kName = "meta.seek";
  static constexpr bool kRepeatable = true;
  using Reply = uint64_t;
  InodeId inode{};
  uint64_t offset = 0;
  bool to_data = false;
  SnapshotId snapshot{};
  Requester requester{};
};

/// fallocate(2): makes a hole, fills what is a hole with blanks, and grows the file, in that order.
/// It releases what it does not use of the blanks.
struct Allocate {
  static constexpr std::string_view kName = "meta.allocate";
  using Reply = Done;
  InodeId inode{};
  uint64_t hole_begin = 0;
  uint64_t hole_end = 0;
  std::vector<Mapping> unwritten_extents{};
  uint64_t min_size = 0;
  Requester requester{};
};

// See Writers.

/// Stands for the handle that made a file, which has no number yet when its Create is sent.
inline constexpr uint64_t kMakersHandle = UINT64_MAX;

struct BeginWriting {
  static constexpr std::string_view kName = "meta.begin_writing";
  static constexpr bool kRepeatable = true;
  using Reply = Done;
  InodeId inode{};
  NodeId node{};
  uint64_t handle = 0;
  /// In answer to a ReclaimState.
  bool again = false;
  Requester requester{};
};

/// A snapshot is taken only if this finishes the file, and it has changed.
struct EndWriting {
  static constexpr std::string_view kName = "meta.end_writing";
  using Reply = std::optional<Snapshot>;
  InodeId inode{};
  NodeId node{};
  uint64_t handle = 0;
  bool killed = false;
  bool wants_snapshot = false;
  Requester requester{};
};

/// EBUSY if the file is unfinished.
struct TakeSnapshot {
  static constexpr std::string_view kName = "meta.take_snapshot";
  using Reply = Snapshot;
  InodeId inode{};
};

struct DropSnapshots {
  static constexpr std::string_view kName = "meta.drop_snapshots";
  static constexpr bool kRepeatable = true;
  using Reply = Done;
  std::vector<SnapshotId> snapshots;
};

struct DropAllSnapshots {
  static constexpr std::string_view kName = "meta.drop_all_snapshots";
  using Reply = Done;
};

// For the cleaner, and for loads. Neither recalls a lease: a read of bytes that have moved fails,
// and looks again.

struct Use {
  InodeId inode{};
  Mapping mapping;
};

inline constexpr size_t kMappingsPerReply = 8192;

struct Uses {
  std::vector<Use> uses;
  /// What the files could still be rolled back to (see UndoLog), and what waits to be written.
  std::vector<store::Extent> retained;
};

/// Where some files use a segment, as far as one reply goes.
struct FindUses {
  static constexpr std::string_view kName = "meta.find_uses";
  static constexpr bool kRepeatable = true;
  using Reply = Uses;
  SegmentId segment{};
  std::vector<InodeId> inodes{};
  /// Where to start in the first of them.
  uint64_t offset = 0;
};

struct Move {
  Use from;
  store::Extent to;
};

/// Points files at copies, where they still use the originals, and releases whichever is left over.
struct Relocate {
  static constexpr std::string_view kName = "meta.relocate";
  using Reply = Done;
  std::vector<Move> moves;
};

// The shard as a whole.

struct Sync {
  static constexpr std::string_view kName = "meta.sync";
  using Reply = Done;
};

/// Erases the replaced files that linger, and releases what synced files have let go of. Bytes that
/// only snapshots keep are given a while to drain.
struct FreeRetained {
  static constexpr std::string_view kName = "meta.reclaim";
  using Reply = Done;
};

struct InodeCount {
  uint64_t used = 0;
  uint64_t limit = 0;
};

struct CountInodes {
  static constexpr std::string_view kName = "meta.count_inodes";
  static constexpr bool kRepeatable = true;
  using Reply = InodeCount;
};

// From a shard to a node's mount.

/// Answered once the node has flushed its writes to the inode, said whether it has it open, and it
/// and its kernel have forgotten it and these names in it.
struct Recall {
  static constexpr std::string_view kName = "mount.recall";
  using Reply = Done;
  InodeId inode{};
  std::vector<std::string> names{};
};

/// Has a node's kernel drop a file's pages in a range. For kWholeFile it also learns a larger size.
/// The reply is false if that has only been begun.
struct DropPages {
  static constexpr std::string_view kName = "mount.drop_pages";
  static constexpr bool kRepeatable = true;
  using Reply = bool;
  Attributes file;
  Range range;
};

/// From a shard that has restarted, and so knows of no lease, open file or lock. Answered once the
/// node has given up the first and told it of the others again.
struct ReclaimState {
  static constexpr std::string_view kName = "mount.roll_call";
  static constexpr bool kRepeatable = true;
  using Reply = Done;
  NodeId shard{};
};

/// Names files that have no name left, and that a shard has long kept for this node. The node sends
/// a SetOpenReference for each that it does not have open, as when the reply to its Create was
/// lost.
struct RevalidateOpenReferences {
  static constexpr std::string_view kName = "mount.confirm_holds";
  using Reply = Done;
  std::vector<InodeId> inodes;
};

/// From a store that looks for bytes which no file will ever use. Answered once the writes that
/// have begun on the node have reached their shards, or failed.
struct FinishWrites {
  static constexpr std::string_view kName = "mount.finish_writes";
  using Reply = Done;
};

/// From a node that finds the buffer full. Writes that wait to be flushed may replace old bytes.
struct FlushAll {
  static constexpr std::string_view kName = "mount.flush_all";
  using Reply = Done;
};

}  // namespace cistern::metadata
