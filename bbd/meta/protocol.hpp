// What workers ask of each other's metadata shards. A request goes to the shard of its first inode.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "bbd/store/protocol.hpp"

namespace cistern::meta {

inline constexpr InodeId kNoInode{0};
/// The two roots, on the leader's shard: $BB_JOB, and the checkpoints beside it.
inline constexpr InodeId kFilesRoot{1};
inline constexpr InodeId kCheckpointsRoot{2};
inline constexpr size_t kMaxNameBytes = 255;

/// Inodes never move.
inline NodeId shard_of(InodeId inode) { return home_of(inode); }

struct Attributes {
  InodeId inode{};
  /// The type and permission bits of stat(2).
  uint32_t mode = 0;
  uint32_t links = 0;
  uint64_t size = 0;
  /// The size less the holes.
  uint64_t stored_bytes = 0;
  int64_t atime_ns = 0;
  int64_t mtime_ns = 0;
  int64_t ctime_ns = 0;
  /// Of a directory.
  InodeId parent{};
  /// See stage::Info.
  uint64_t origin = 0;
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

/// An extent at its place in a file.
struct Mapping {
  uint64_t offset = 0;
  store::Extent extent;

  bool operator==(const Mapping&) const = default;
};

struct Found {
  Entry entry;
  /// Present if the inode is on the directory's shard.
  std::optional<Attributes> attributes;
};

struct Lookup {
  static constexpr std::string_view kName = "meta.lookup";
  using Reply = Found;
  InodeId directory{};
  std::string name;
};

struct GetAttributes {
  static constexpr std::string_view kName = "meta.get";
  using Reply = Attributes;
  InodeId inode{};
};

struct SetAttributes {
  static constexpr std::string_view kName = "meta.set";
  using Reply = Attributes;
  InodeId inode{};
  std::optional<uint32_t> permissions{};
  std::optional<uint64_t> size{};
  std::optional<int64_t> atime_ns{};
  std::optional<int64_t> mtime_ns{};
  uint64_t origin = 0;
};

/// Makes anything but a directory, on its directory's shard.
struct Create {
  static constexpr std::string_view kName = "meta.create";
  using Reply = Attributes;
  InodeId directory{};
  std::string name;
  uint32_t mode = 0;
  std::string link_target{};
  /// Also counts as a Hold.
  bool open = false;
};

/// The next entries by name; none at the end.
struct List {
  static constexpr std::string_view kName = "meta.list";
  using Reply = std::vector<NamedEntry>;
  InodeId directory{};
  std::string after;
};

struct ReadLink {
  static constexpr std::string_view kName = "meta.read_link";
  using Reply = std::string;
  InodeId inode{};
};

/// Counts an open or a close. A file outlives its last name until its last close.
struct Hold {
  static constexpr std::string_view kName = "meta.hold";
  using Reply = Done;
  InodeId inode{};
  bool open = false;
};

/// Makes stored bytes part of a file: at `offset`, or else at its end.
struct Publish {
  static constexpr std::string_view kName = "meta.publish";
  using Reply = Done;
  InodeId inode{};
  std::optional<uint64_t> offset;
  std::vector<store::Extent> extents;
};

struct Located {
  /// Where the answer stops: at the end of the range, of the file, or of what a reply can hold.
  uint64_t end = 0;
  bool at_end_of_file = false;
  /// In order. What lies between them is a hole.
  std::vector<Mapping> mappings;
};

struct Locate {
  static constexpr std::string_view kName = "meta.locate";
  using Reply = Located;
  InodeId inode{};
  uint64_t offset = 0;
  uint64_t length = 0;
};

struct Sync {
  static constexpr std::string_view kName = "meta.sync";
  using Reply = Done;
};

/// Erases the replaced files that linger. True if there were any.
struct Reclaim {
  static constexpr std::string_view kName = "meta.reclaim";
  using Reply = bool;
};

// The steps of a transaction. Each is a compare-and-swap on the inode named first, and fails with
// EAGAIN if it does not find what it expects; so a step that is repeated changes nothing.

struct SwapEntry {
  InodeId inode{};
  std::string name;
  InodeId expected{};
  /// kNoInode removes the name.
  Entry entry{};
};

/// ENOTEMPTY for the last link to a directory that has entries.
struct SwapLinks {
  InodeId inode{};
  uint32_t expected = 0;
  uint32_t links = 0;
  /// A rename takes its name. See Shard for what follows from that.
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
};

using Step = std::variant<SwapEntry, SwapLinks, SwapParent, MakeDirectory>;
using Steps = std::vector<Step>;

inline InodeId subject_of(const Step& step) {
  return std::visit([](const auto& any) { return any.inode; }, step);
}

enum class TransactionId : uint64_t {};

/// Checks steps and locks their inodes, against readers too.
struct Prepare {
  static constexpr std::string_view kName = "meta.prepare";
  using Reply = Done;
  TransactionId transaction{};
  Steps steps;
};

/// Checks and applies steps, all or none, and drops the transaction's locks. Without steps it
/// abandons the transaction; without a Prepare it is a whole transaction on one shard.
struct Commit {
  static constexpr std::string_view kName = "meta.commit";
  using Reply = Done;
  TransactionId transaction{};
  Steps steps;
};

}  // namespace cistern::meta
