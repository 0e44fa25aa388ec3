// What workers ask of each other for mode=lazy and type=cache.
#pragma once

#include "bbd/worker/metadata/source_protocol.hpp"

namespace cistern::lazy {

// To every shard.

/// Brings in all that comes from these paths or under them, which are about to be replaced, and
/// syncs what the shard knows, so that no crash can bring an older source back. The
/// reply is whether any file may still lack bytes in this epoch.
struct Detach {
  static constexpr std::string_view kName = "lazy.detach";
  static constexpr bool kRepeatable = true;
  using Reply = bool;
  std::vector<std::string> paths;
};

/// Gives up some of the bytes that backing storage has too, and says how many.
struct Evict {
  static constexpr std::string_view kName = "lazy.evict";
  using Reply = uint64_t;
};

struct CountUnstaged {
  static constexpr std::string_view kName = "lazy.count_unstaged";
  static constexpr bool kRepeatable = true;
  using Reply = uint64_t;
};

/// Which sources could not be read, and why.
struct ListFailures {
  static constexpr std::string_view kName = "lazy.list_failures";
  static constexpr bool kRepeatable = true;
  using Reply = std::vector<std::string>;
};

/// See meta::State.
struct ChangeCount {
  uint64_t changes = 0;
  uint64_t departures = 0;

  bool operator==(const ChangeCount&) const = default;
};

struct CountChanges {
  static constexpr std::string_view kName = "lazy.count_changes";
  static constexpr bool kRepeatable = true;
  using Reply = ChangeCount;
};

/// The next by path. See meta::Sources::former.
struct ListFormer {
  static constexpr std::string_view kName = "lazy.list_former";
  static constexpr bool kRepeatable = true;
  using Reply = std::vector<metadata::Source>;
  std::string after{};
};

/// What the shard's inodes stand for at a path in the cache's directory, or once stood for.
struct FindKnown {
  static constexpr std::string_view kName = "lazy.find_known";
  static constexpr bool kRepeatable = true;
  using Reply = std::vector<metadata::Source>;
  std::string path;
};

/// For a copy that has arrived, and whose file has moved on meanwhile.
struct NoteFormer {
  static constexpr std::string_view kName = "lazy.note_former";
  using Reply = Done;
  metadata::Source source;
};

struct ForgetFormer {
  static constexpr std::string_view kName = "lazy.forget_former";
  static constexpr bool kRepeatable = true;
  using Reply = Done;
  std::vector<metadata::Source> sources{};
};

// From a shard to any worker.

struct Want {
  InodeId inode{};
  metadata::Source source;
  /// Or stored bytes that are to be replaced by copies.
  metadata::Mapping unstaged;
};

/// Stores these bytes of one shard's files, and has that shard point the files at them. The reply
/// says for each whether its source could be read.
struct Load {
  static constexpr std::string_view kName = "lazy.load";
  using Reply = std::vector<Status>;
  std::vector<Want> wants{};
};

// To the leader.

/// From a node that finds a cache full. True if more is on backing storage than before.
struct WriteBackNow {
  static constexpr std::string_view kName = "lazy.write_back";
  using Reply = bool;
};

}  // namespace cistern::lazy
