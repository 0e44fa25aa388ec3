// What workers ask of a shard about the files that have been synced. See UndoLog.
#pragma once

#include "bbd/worker/metadata/types.hpp"

namespace cistern::metadata {

/// The shard's part of fsync(2): from now on a crash cannot take the file back, and the journal is
/// synced. EIO if it turns out that writes to the file have been lost.
struct SyncFile {
  static constexpr std::string_view kName = "meta.sync_file";
  using Reply = Done;
  InodeId inode{};
  /// Has the stores secure all of its bytes, or those of all files in a directory. Otherwise the
  /// caller has synced what it wrote.
  bool whole = false;
  Requester requester{};
};

/// The same for every file, once every store has been synced.
struct SyncAllFiles {
  static constexpr std::string_view kName = "meta.sync_all_files";
  using Reply = Done;
};

/// Whether the file has ever been synced.
struct WasSynced {
  static constexpr std::string_view kName = "meta.was_synced";
  static constexpr bool kRepeatable = true;
  using Reply = bool;
  InodeId inode{};
};

/// Decides now between a file's new bytes and the synced ones that they replace.
struct Resolve {
  static constexpr std::string_view kName = "meta.resolve";
  static constexpr bool kRepeatable = true;
  using Reply = Done;
  InodeId inode{};
  /// Also waits until the old bytes have been released.
  bool for_room = false;
};

/// How many bytes no file uses, and the shard has yet to release.
struct CountRetained {
  static constexpr std::string_view kName = "meta.count_retained";
  static constexpr bool kRepeatable = true;
  using Reply = uint64_t;
};

}  // namespace cistern::metadata
