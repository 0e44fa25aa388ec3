// The requests that members send each other for mode=lazy and type=cache (see lazy.hpp). Those
// about a single file's source are in bbd/worker/metadata/source_protocol.hpp.
#pragma once

#include "bbd/worker/metadata/source_protocol.hpp"

namespace cistern::lazy {

// To every shard.

/// Sent before these paths on backing storage are replaced or removed. The shard loads every file
/// whose source is at or under one of them, and drops that source. It then syncs its journal, so
/// that no crash can bring an older source back. The reply is true if any of the shard's files may
/// still have unstaged bytes in this epoch.
struct Detach {
  static constexpr std::string_view kName = "lazy.detach";
  static constexpr bool kRepeatable = true;
  using Reply = bool;
  std::vector<std::string> paths;
};

/// From a member that finds a cache full. The shard evicts some bytes that backing storage has too.
/// The reply is how many.
struct Evict {
  static constexpr std::string_view kName = "lazy.evict";
  using Reply = uint64_t;
};

/// From the leader. The reply is the number of unstaged bytes in the shard's files.
struct CountUnstaged {
  static constexpr std::string_view kName = "lazy.count_unstaged";
  static constexpr bool kRepeatable = true;
  using Reply = uint64_t;
};

/// From the leader, at the job's end. The reply has lines for the job's output, which say which
/// sources could not be read, and why.
struct ListFailures {
  static constexpr std::string_view kName = "lazy.list_failures";
  static constexpr bool kRepeatable = true;
  using Reply = std::vector<std::string>;
};

/// A shard's metadata::State::change_count and removed_name_count. Both start from 0 when the
/// shard's process restarts.
struct ChangeCount {
  uint64_t changes = 0;
  uint64_t removed_names = 0;

  bool operator==(const ChangeCount&) const = default;
};

/// From the leader, which compares replies to find out whether the job has changed anything.
struct CountChanges {
  static constexpr std::string_view kName = "lazy.count_changes";
  static constexpr bool kRepeatable = true;
  using Reply = ChangeCount;
};

/// From a write-back pass. The reply has the next former sources (see metadata::Sources::former)
/// whose paths sort after `after`. It is empty at the end.
struct ListFormer {
  static constexpr std::string_view kName = "lazy.list_former";
  static constexpr bool kRepeatable = true;
  using Reply = std::vector<metadata::Source>;
  std::string after{};
};

/// From a write-back pass. The reply has the shard's current and former sources at `path`, which is
/// in the cached directory.
struct FindKnown {
  static constexpr std::string_view kName = "lazy.find_known";
  static constexpr bool kRepeatable = true;
  using Reply = std::vector<metadata::Source>;
  std::string path;
};

/// From a write-back pass, to a file's own shard. Records a former source, for a copy that reached
/// backing storage while the file was changed, moved or removed in the cache.
struct NoteFormer {
  static constexpr std::string_view kName = "lazy.note_former";
  using Reply = Done;
  metadata::Source source;
};

/// From a write-back pass. Forgets former sources that need no more attention, such as those that
/// have been removed or replaced on backing storage.
struct ForgetFormer {
  static constexpr std::string_view kName = "lazy.forget_former";
  static constexpr bool kRepeatable = true;
  using Reply = Done;
  std::vector<metadata::Source> sources{};
};

// From a shard to any worker.

/// A range of a file that is to be read from its source.
struct LoadItem {
  InodeId inode{};
  metadata::Source source;
  /// What the file has for that range now: an unstaged extent, or stored bytes to replace.
  metadata::Mapping mapping;
};

/// Has the worker read and store these ranges of one shard's files, and then point the files at
/// them. The reply says for each item whether its source could be read.
struct Load {
  static constexpr std::string_view kName = "lazy.load";
  using Reply = std::vector<Status>;
  std::vector<LoadItem> items{};
};

// To a file's shard.

/// From a reader that could not read the source that a Fetch gave it. It succeeds if the file no
/// longer has that source, and the reader then locates the bytes again.
struct NoteUnreadable {
  static constexpr std::string_view kName = "lazy.note_unreadable";
  static constexpr bool kRepeatable = true;
  using Reply = Done;
  LoadItem item;
  Status outcome = kDone;
};

// To the leader.

/// From a member that finds a cache full. The leader runs a write-back pass at once. The reply is
/// true if the pass made progress, so that more may be evictable.
struct WriteBackNow {
  static constexpr std::string_view kName = "lazy.write_back";
  using Reply = bool;
};

}  // namespace cistern::lazy
