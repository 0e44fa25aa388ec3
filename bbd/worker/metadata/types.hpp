// What a buffer's metadata is made of.
#pragma once

#include <optional>
#include <string>

#include "bbd/worker/store/protocol.hpp"
#include "common/system/creation_mode.hpp"

namespace cistern::metadata {

inline constexpr InodeId kNoInode{0};
/// Two roots are on the leader's shard: $BB_JOB, and the checkpoints beside it.
inline constexpr InodeId kFilesRoot{1};
inline constexpr InodeId kCheckpointsRoot{2};
/// And every shard has one, its node's $BB_LOCAL.
inline InodeId local_root(NodeId node) { return issue_id<InodeId>(node, 3); }

inline constexpr size_t kMaxNameBytes = 255;
inline constexpr uint64_t kMaxFileBytes = INT64_MAX;
/// Of all the names and values of one inode.
inline constexpr size_t kMaxXattrBytes = 128 * kKiB;

/// What one shard takes, which bounds its memory.
struct Limits {
  uint64_t inodes = 10'000'000;
  uint64_t extents = 30'000'000;
};

/// Inodes never move.
inline NodeId shard_of(InodeId inode) { return home_of(inode); }

/// That of what is made in a directory, where the job's files have `of_files`.
inline Protection protection_in(InodeId directory, Protection of_files) {
  return directory == kFilesRoot ? of_files : protection_of(directory);
}

struct Attributes {
  InodeId inode{};
  /// The type and permission bits of stat(2).
  uint32_t mode = 0;
  /// Its names. A directory has one.
  uint32_t links = 0;
  Owner owner{};
  uint32_t subdirectories = 0;
  /// Of a device node.
  uint32_t device = 0;
  uint64_t size = 0;
  /// The size less the holes, and what fallocate(2) has set aside.
  uint64_t stored_bytes = 0;
  int64_t atime_ns = 0;
  int64_t mtime_ns = 0;
  /// Differs after every change, and never goes back, whatever the clocks do.
  int64_t ctime_ns = 0;
  /// The ctime of the last change to the contents, which utimes(2) cannot hide.
  int64_t contents_ns = 0;
  /// Of a directory.
  InodeId parent{};
  /// See stage::Info.
  uint64_t origin = 0;
  uint64_t drain_tag = 0;
  /// It is being written, or its writer was killed. See Writers.
  bool unfinished = false;
  /// A writer has been killed, or would die with this shard's worker.
  bool at_risk = false;
  CreationMode creation{};
};

/// `umask` is that of the program which makes it, and has yet to be applied to `mode`.
Attributes initial_attributes(InodeId inode, uint32_t mode, Owner owner, int64_t now_ns,
                              std::optional<uint16_t> umask = {});
/// After any change.
Attributes changed(Attributes attributes, int64_t now_ns);
/// After a change to the contents. Each gets a new mtime, by which kernels know to drop their
/// pages.
Attributes modified(Attributes attributes, int64_t now_ns);
/// After a write that ends at `end`.
Attributes written(Attributes attributes, uint64_t end, int64_t now_ns);

/// See Snapshots. It names its shard as an inode does, and 0 stands for the file itself.
enum class SnapshotId : uint64_t {};

struct Snapshot {
  SnapshotId id{};
  Attributes attributes;
};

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

/// An extent at its place in a file.
struct Mapping {
  uint64_t offset = 0;
  store::Extent extent;

  [[nodiscard]] uint64_t end() const { return offset + extent.length; }
  bool operator==(const Mapping&) const = default;
};

/// Something on backing storage, as it was found. See Sources.
struct Source {
  std::string path;
  /// The type bits of its mode.
  uint32_t type = 0;
  uint64_t size = 0;
  int64_t mtime_ns = 0;
  /// See stage::Info.
  uint64_t version = 0;
  /// It is in a cache's directory.
  bool cached = false;
  /// Its inode number there, and its number of names. 0 if they are not known.
  uint64_t inode = 0;
  uint32_t links = 0;

  bool operator==(const Source&) const = default;
};

/// Bytes that are only in their file's source have a segment on this node, which no buffer has.
inline constexpr NodeId kBackingStorage{(1U << (64 - kSerialBits)) - 1};
inline bool is_unstaged(const store::Extent& extent) {
  return home_of(extent.segment) == kBackingStorage;
}
inline bool is_unstaged(const Mapping& mapping) { return is_unstaged(mapping.extent); }
/// Its segment differs with the file's contents, so that a late load never fills a later version.
Mapping unstaged(const Attributes& file, uint64_t begin, uint64_t end);

/// Where the bytes of a range are.
struct Located {
  /// Where the answer stops: at the end of the range, of the file, or of what a reply can hold.
  uint64_t end = 0;
  /// In order. What lies between them is a hole.
  std::vector<Mapping> mappings{};
};

/// The node whose mount makes a request, and can be given leases. Staging has none.
using Requester = std::optional<NodeId>;

/// What an asker may do without asking again, until that is recalled. See Leases.
enum class Lease : uint8_t {
  kNone,
  kRead,   // Remember what it is told of the inode, for a term.
  kWrite,  // Also write the file and tell the shard later, for as long as it has it open.
};

}  // namespace cistern::metadata
