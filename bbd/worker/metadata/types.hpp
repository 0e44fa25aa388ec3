// The basic types of a buffer's metadata: inode attributes, directory entries, and the mappings
// that say where a file's bytes are. Shards and their clients both use them.
//
// The metadata is divided into *shards*, one to a member. shard.hpp describes a shard, and
// protocol.hpp the requests that it serves.
#pragma once

#include <optional>
#include <string>

#include "bbd/worker/store/protocol.hpp"
#include "common/system/creation_mode.hpp"

namespace cistern::metadata {

inline constexpr InodeId kNoInode{0};
/// The root directories of $BB_JOB and of the checkpoints. Both are on the leader's shard.
inline constexpr InodeId kFilesRoot{1};
inline constexpr InodeId kCheckpointsRoot{2};
/// The root directory of a node's $BB_LOCAL, which is on that node's own shard.
inline InodeId local_root(NodeId node) { return issue_id<InodeId>(node, 3); }

inline constexpr size_t kMaxNameBytes = 255;
inline constexpr uint64_t kMaxFileBytes = INT64_MAX;
/// The limit on the total size of one inode's extended attributes, names and values together.
inline constexpr size_t kMaxXattrBytes = 128 * kKiB;

/// The most inodes and extents that one shard accepts. They bound its memory.
struct Limits {
  uint64_t inodes = 10'000'000;
  uint64_t extents = 30'000'000;
};

/// The shard that has an inode. That is the one that issued its id, since inodes never move.
inline NodeId shard_of(InodeId inode) { return home_of(inode); }

/// The protection that a new inode gets in `directory`. In the root of $BB_JOB it is `of_files`,
/// the job's setting. Anywhere else it is the directory's own.
inline Protection protection_in(InodeId directory, Protection of_files) {
  return directory == kFilesRoot ? of_files : protection_of(directory);
}

/// An inode's attributes: those of stat(2), and a few that staging needs.
struct Attributes {
  InodeId inode{};
  /// The type and permission bits of stat(2).
  uint32_t mode = 0;
  /// How many names the inode has. A directory has one, whatever its subdirectories.
  uint32_t links = 0;
  Owner owner{};
  uint32_t subdirectories = 0;
  /// The device number, if the inode is a device node.
  uint32_t device = 0;
  uint64_t size = 0;
  /// The total length of the file's extents. It leaves out holes, and includes the space that
  /// fallocate(2) has reserved.
  uint64_t stored_bytes = 0;
  int64_t atime_ns = 0;
  int64_t mtime_ns = 0;
  /// Increases with every change, whatever the clocks do, and so serves as a version number.
  int64_t ctime_ns = 0;
  /// The ctime of the last change to the contents, which utimes(2) cannot hide.
  int64_t contents_ns = 0;
  /// The parent directory. Only directories have one.
  InodeId parent{};
  /// The fingerprint of the path that the file was staged in from. A change resets it to 0.
  uint64_t origin = 0;
  /// The number that a drain left on the file (see SetDrainTag). A change resets it to 0.
  uint64_t drain_tag = 0;
  /// True if the file is being written, or its writer was killed. See Writers.
  bool unfinished = false;
  /// True if one of the file's current writers has been killed, or runs on the shard's own node and
  /// so would die with the shard's worker. A restarted shard then leaves the file unfinished.
  bool at_risk = false;
  CreationMode creation{};
};

/// Returns the attributes of a new inode. `umask` is that of the program that creates it, and this
/// call applies it to `mode`.
Attributes initial_attributes(InodeId inode, uint32_t mode, Owner owner, int64_t now_ns,
                              std::optional<uint16_t> umask = {});
/// Returns the attributes after a change of any kind: they have a later ctime.
Attributes changed(Attributes attributes, int64_t now_ns);
/// Returns the attributes after a change to the contents. Every such change gets a new mtime, by
/// which kernels know to drop their pages.
Attributes modified(Attributes attributes, int64_t now_ns);
/// Returns the attributes after a write that ends at offset `end`. The file may have grown, and it
/// loses its set-id bits.
Attributes written(Attributes attributes, uint64_t end, int64_t now_ns);

/// Identifies a snapshot of a file (see Snapshots). Like an inode's id, it says which shard issued
/// it. In a request, 0 means the live file.
enum class SnapshotId : uint64_t {};

/// A snapshot, and the attributes that its file had when it was taken.
struct Snapshot {
  SnapshotId id{};
  Attributes attributes;
};

/// What a name in a directory refers to.
struct Entry {
  InodeId inode{};
  /// The type bits of the inode's mode.
  uint32_t type = 0;
};

struct NamedEntry {
  std::string name;
  Entry entry;
};

struct Xattr {
  std::string name;
  Bytes value;
};

/// An extent, and the offset in a file at which its bytes appear.
struct Mapping {
  uint64_t offset = 0;
  store::Extent extent;

  [[nodiscard]] uint64_t end() const { return offset + extent.length; }
  bool operator==(const Mapping&) const = default;
};

/// The file, directory or link on backing storage that an inode corresponds to, as it was when it
/// was examined. See Sources.
struct Source {
  std::string path;
  /// The type bits of its mode.
  uint32_t type = 0;
  uint64_t size = 0;
  int64_t mtime_ns = 0;
  /// Differs after a change that leaves the size and mtime alone. See stage::Info::version.
  uint64_t version = 0;
  /// True if the path is inside a directory that the buffer caches.
  bool cached = false;
  /// The inode number on backing storage, and the link count there. 0 if they are not known.
  uint64_t inode = 0;
  uint32_t links = 0;

  bool operator==(const Source&) const = default;
};

/// An *unstaged* extent stands for bytes that are only in the file's source. Its segment id names
/// this node, which is a member of no buffer.
inline constexpr NodeId kBackingStorage{(1U << (64 - kSerialBits)) - 1};
inline bool is_unstaged(const store::Extent& extent) {
  return home_of(extent.segment) == kBackingStorage;
}
inline bool is_unstaged(const Mapping& mapping) { return is_unstaged(mapping.extent); }
/// Returns an unstaged mapping for the range [begin, end) of a file. Its segment id depends on the
/// file's contents_ns, so that a load which finishes late never fills a later version.
Mapping unstaged(const Attributes& file, uint64_t begin, uint64_t end);

/// The mappings of a range of a file.
struct Located {
  /// The offset up to which the answer is complete: the end of the range, of the file, or of what a
  /// reply can hold.
  uint64_t end = 0;
  /// The mappings, by ascending offset. The gaps between them are holes.
  std::vector<Mapping> mappings{};
};

/// The node whose mount makes a request, and which can be given leases. Empty for a caller that
/// takes no leases, such as staging.
using Requester = std::optional<NodeId>;

/// What a requester may do without asking the shard again, until the lease is recalled. See Leases.
enum class Lease : uint8_t {
  kNone,
  kRead,   // Cache what it is told of the inode, until the lease's TTL has passed.
  kWrite,  // Also write the file and tell the shard later, for as long as it has the file open.
};

}  // namespace cistern::metadata
