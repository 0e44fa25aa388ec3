// The requests that metadata shards serve ("meta.*"). Those that are sent to a node's mount are
// in mount_protocol.hpp.
//
// Unless its comment says otherwise, a "meta" request goes from a client (a mount, or staging) to
// the shard of the first inode that it names. `requester` is the node whose mount sends it, and
// which gets any lease in the reply. kRepeatable marks a request that is safe to send again if no
// reply comes. There are more requests in file_locks.hpp, source_protocol.hpp and
// undo_protocol.hpp.
#pragma once

#include "bbd/worker/metadata/steps.hpp"
#include "common/base/range.hpp"

namespace cistern::metadata {

/// A reply, and the lease that the requester gets on the inode that it is about.
template <class T>
struct Leased {
  T value{};
  Lease lease = Lease::kNone;
};

// Names.

/// The result of a Lookup.
struct Found {
  /// The entry. Its inode is kNoInode if there is no such name.
  Entry entry;
  /// The inode's attributes, with a lease of their own. They are present if the inode is on the
  /// directory's shard, and neither a write lease nor a transaction may be changing it.
  std::optional<Leased<Attributes>> attributes{};
};

/// Looks `name` up in the directory `inode`. The reply's lease is on the directory.
struct Lookup {
  static constexpr std::string_view kName = "meta.lookup";
  static constexpr bool kRepeatable = true;
  using Reply = Leased<Found>;
  InodeId inode{};
  std::string name;
  Requester requester{};
};

/// Up to 2048 entries of a directory, in order of name.
struct Page {
  std::vector<NamedEntry> entries;
  /// True if no entries follow these.
  bool last = false;
};

/// Lists the entries of the directory `inode` whose names sort after `after`.
struct List {
  static constexpr std::string_view kName = "meta.list";
  static constexpr bool kRepeatable = true;
  using Reply = Leased<Page>;
  InodeId inode{};
  std::string after;
  Requester requester{};
};

/// Creates anything but a directory, on its directory's shard. The reply has the new inode's
/// attributes. EEXIST if the name is taken.
struct Create {
  static constexpr std::string_view kName = "meta.create";
  using Reply = Leased<Attributes>;
  InodeId directory{};
  std::string name;
  uint32_t mode = 0;
  Owner owner{};
  std::string link_target{};
  uint32_t device = 0;
  /// If true, the requester also gets an open reference, as by SetOpenReference.
  bool open = false;
  /// If true, the request also counts as a BeginWriting, with kCreatorHandle.
  bool unfinished = false;
  Requester requester{};
  /// The creating program's umask, which the shard applies to `mode`.
  std::optional<uint16_t> umask{};
};

/// Asks a shard for `count` unused inode ids, at most 2048, for inodes to be created in
/// `directory`. A MakeDirectory step needs its id in advance. So does a CreateBatch, since an
/// append says which files its bytes are for.
struct IssueInodes {
  static constexpr std::string_view kName = "meta.issue_inodes";
  static constexpr bool kRepeatable = true;
  using Reply = std::vector<InodeId>;
  InodeId directory{};
  uint32_t count = 0;
  /// The protection that the ids encode. By default it is that of new inodes in the directory.
  std::optional<Protection> protection{};
};

inline constexpr Range kWholeFile{0, kMaxFileBytes};
/// One regular file of a CreateBatch.
struct NewFile {
  std::string name;
  /// An id from IssueInodes.
  InodeId inode{};
  uint32_t permissions = 0;
  int64_t mtime_ns = 0;
  uint64_t origin = 0;
  /// The file's contents, in order, which have already been stored.
  std::vector<store::Extent> extents{};
  /// The file on backing storage whose contents it has.
  std::optional<Source> source{};
  /// For a file that is staged lazily, in place of `extents`: the ranges of the source that are not
  /// holes. They become unstaged extents.
  std::vector<Range> data{};
};

/// Creates complete files in one directory, all or none, for staging. If the shard refuses them, it
/// releases their extents.
struct CreateBatch {
  static constexpr std::string_view kName = "meta.create_batch";
  using Reply = Done;
  InodeId directory{};
  Owner owner{};
  std::vector<NewFile> files{};
};

/// Runs a transaction whose steps are all on one shard: checks and applies them, all or none.
struct Commit {
  static constexpr std::string_view kName = "meta.commit";
  using Reply = Done;
  Steps steps;
  Requester requester{};
};

/// From a client to a member, which is to be the *driver* of a transaction that spans shards. A
/// good reply means that all of the steps have been applied and synced. See Transactions.
struct Drive {
  static constexpr std::string_view kName = "meta.drive";
  using Reply = Done;
  Steps steps;
  Requester requester{};
};

/// From a driver to each shard of a transaction, with that shard's steps. The shard checks them,
/// recalls the leases on their inodes, and locks those inodes, against readers too. The locks last,
/// through any crash, until a Conclude.
struct Prepare {
  static constexpr std::string_view kName = "meta.prepare";
  using Reply = Done;
  TransactionId transaction{};
  Steps steps;
  Requester requester{};
};

/// From a driver to each shard of a transaction: applies the prepared steps or, without `apply`,
/// aborts them. Repeating it changes nothing.
struct Conclude {
  static constexpr std::string_view kName = "meta.conclude";
  using Reply = Done;
  TransactionId transaction{};
  bool apply = false;
  Requester requester{};
};

/// From a shard with prepared steps to their driver. The reply lists the driver's live
/// transactions. One that it began and does not list will never be applied.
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

/// Sets the attributes that are present, and replies with the result. If none is, it changes only
/// the ctime.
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
  /// The new Attributes::origin. It is set only along with `permissions` or `mtime_ns`.
  uint64_t origin = 0;
  Requester requester{};
  /// The file's new source, if it has just been staged in from there.
  std::optional<Source> source{};
  /// The new CreationMode::requested. It is set only along with `permissions`.
  uint16_t requested = 0;
};

/// Leaves a number on a file that has drained, until the file next changes (see
/// stage::BufferFileSystem::set_drain_tag). No program sees the tag, so no timestamp changes.
/// ESTALE if the file no longer has the given times and permissions.
struct SetDrainTag {
  static constexpr std::string_view kName = "meta.set_drain_tag";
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

/// Sets an extended attribute, or removes it if there is no `value`.
struct SetXattr {
  static constexpr std::string_view kName = "meta.set_xattr";
  using Reply = Done;
  InodeId inode{};
  std::string name;
  std::optional<Bytes> value{};
  /// The flags of setxattr(2).
  int flags = 0;
  Requester requester{};
};

/// Says whether `node` has a file open. A file outlives its last name until no node has. Closing
/// turns the node's write lease into a read lease, and the reply is that lease or kNone. The shard
/// recalls nothing for this request, and so waits for no other node's mount.
struct SetOpenReference {
  static constexpr std::string_view kName = "meta.set_open_reference";
  static constexpr bool kRepeatable = true;
  using Reply = Lease;
  InodeId inode{};
  NodeId node{};
  bool open = false;
};

/// Asks for a name that the inode has on its own shard, to put in a message. It is slow, since it
/// searches the whole shard. ENOENT if there is none.
struct FindName {
  static constexpr std::string_view kName = "meta.find_name";
  using Reply = std::string;
  InodeId inode{};
};

// Contents.

/// Makes bytes that have been stored part of a file: at `offset`, or at the file's end if there is
/// none. The reply has the new attributes. If the shard refuses the extents, it releases them. A
/// write lease in the reply also gives the requester an open reference. A request without extents
/// asks for that lease, which the shard's own node gets only so.
struct Publish {
  static constexpr std::string_view kName = "meta.publish";
  using Reply = Leased<Attributes>;
  InodeId inode{};
  std::optional<uint64_t> offset;
  std::vector<store::Extent> extents;
  Requester requester{};
  /// True if the bytes are whole pages of a shared mapping. The request then fails with EBUSY if
  /// another node has changed those pages meanwhile.
  bool mapped = false;
};

/// Publishes, in order, the writes that `node` has made under a write lease. It may be repeated
/// until the next Flush has been sent, and waits for no other node. The reply has the file's
/// stored_bytes. ESTALE if the node has lost the lease.
struct Flush {
  static constexpr std::string_view kName = "meta.flush";
  using Reply = Leased<uint64_t>;
  InodeId inode{};
  NodeId node{};
  std::vector<Mapping> mappings{};
  /// The ctime that the last of the writes gave the file. The shard recognises a repeat by it.
  int64_t written_ns = 0;
};

/// A file's attributes, and the mappings of a range of it.
struct Layout {
  Attributes attributes;
  Located located;
};

/// Asks where the bytes of a range of a file, or of a snapshot, are stored. If the reply has a
/// lease, its mappings may go on past the range.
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

/// Does lseek(2)'s SEEK_DATA if `to_data`, and else SEEK_HOLE. The reply is the offset found.
/// Unwritten extents count as holes.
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

/// Does fallocate(2). It punches the hole [hole_begin, hole_end), fills holes with
/// `unwritten_extents`, and grows the file to `min_size`, in that order. The shard releases the
/// parts of those extents that it does not use.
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

// Unfinished files and snapshots. See Writers and Snapshots.

/// Stands for the file handle that created a file, which has no number yet when its Create is sent.
inline constexpr uint64_t kCreatorHandle = UINT64_MAX;

/// Says that `node` has opened a file for writing, as `handle`. The file becomes unfinished.
struct BeginWriting {
  static constexpr std::string_view kName = "meta.begin_writing";
  static constexpr bool kRepeatable = true;
  using Reply = Done;
  InodeId inode{};
  NodeId node{};
  uint64_t handle = 0;
  /// True if the handle was open already, and is repeated in answer to a ReclaimState.
  bool reclaimed = false;
  Requester requester{};
};

/// Says that a handle of a BeginWriting has been closed. The reply has a snapshot only if one is
/// wanted, this close finishes the file, and the file has changed and has no unstaged bytes.
struct EndWriting {
  static constexpr std::string_view kName = "meta.end_writing";
  using Reply = std::optional<Snapshot>;
  InodeId inode{};
  NodeId node{};
  uint64_t handle = 0;
  /// True if the writer was killed, so that what it changed stays unfinished.
  bool killed = false;
  bool wants_snapshot = false;
  Requester requester{};
};

/// Takes a snapshot of a file, after loading any unstaged bytes. EBUSY if the file is unfinished.
struct TakeSnapshot {
  static constexpr std::string_view kName = "meta.take_snapshot";
  using Reply = Snapshot;
  InodeId inode{};
};

/// Drops snapshots of one shard, and releases the bytes that only they kept.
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

// Moving bytes, for the cleaner and for loads from backing storage. These requests recall no lease:
// a read of bytes that have moved fails, and the reader locates them again.

/// One mapping of one file.
struct Use {
  InodeId inode{};
  Mapping mapping;
};

inline constexpr size_t kMappingsPerReply = 8192;

/// The reply to a FindUses.
struct Uses {
  std::vector<Use> uses;
  /// Extents of the segment that no file maps, but that must not be released: those that the files
  /// could still be rolled back to (see UndoLog), and those of requests that wait to be admitted.
  std::vector<store::Extent> retained;
};

/// Asks where some of a shard's files use a segment. The reply has at most kMappingsPerReply uses,
/// so a full one calls for another request.
struct FindUses {
  static constexpr std::string_view kName = "meta.find_uses";
  static constexpr bool kRepeatable = true;
  using Reply = Uses;
  SegmentId segment{};
  std::vector<InodeId> inodes{};
  /// The offset at which to start in the first of the files.
  uint64_t offset = 0;
};

/// A mapping, and the extent to which its bytes have been copied.
struct Move {
  Use from;
  store::Extent to;
};

/// Points files at copies of their bytes, wherever they still use the originals. The shard releases
/// the originals that it has replaced, and the parts of the copies that it has not used.
struct Relocate {
  static constexpr std::string_view kName = "meta.relocate";
  using Reply = Done;
  std::vector<Move> moves;
};

// The shard as a whole.

/// Syncs the shard's journal, so that its changes so far survive a loss of power.
struct Sync {
  static constexpr std::string_view kName = "meta.sync";
  using Reply = Done;
};

/// Asks a shard to free the space that no named file uses, as when the buffer is full. It erases
/// the replaced files that linger, and releases the old bytes of synced files. If snapshots keep
/// other bytes, it gives them 20 s to drain, and then drops all snapshots.
struct FreeRetained {
  static constexpr std::string_view kName = "meta.free_retained";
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

}  // namespace cistern::metadata
