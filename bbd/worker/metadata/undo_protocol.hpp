// The requests that clients send to a shard to sync files, and about files that have been synced.
// undo_log.hpp explains the terms.
#pragma once

#include "bbd/worker/metadata/types.hpp"

namespace cistern::metadata {

/// The shard's part of fsync(2): it syncs its journal, and from then on a crash cannot take the
/// file back to an earlier state. EIO if it turns out that writes to the file have been lost.
struct SyncFile {
  static constexpr std::string_view kName = "meta.sync_file";
  using Reply = Done;
  InodeId inode{};
  /// If true, the shard has the stores make all of the file's bytes durable or, for a directory,
  /// those of all files in it. Otherwise the caller has already synced what it wrote.
  bool whole = false;
  Requester requester{};
};

/// Like SyncFile, for all of a shard's files. Send it after every store has been synced.
struct SyncAllFiles {
  static constexpr std::string_view kName = "meta.sync_all_files";
  using Reply = Done;
};

/// Asks whether a file counts as synced, as it does from its first sync on.
struct WasSynced {
  static constexpr std::string_view kName = "meta.was_synced";
  static constexpr bool kRepeatable = true;
  using Reply = bool;
  InodeId inode{};
};

/// Resolves a file now, without waiting for the timer: either its new bytes become durable, or it
/// is rolled back to the synced ones that they replaced.
struct Resolve {
  static constexpr std::string_view kName = "meta.resolve";
  static constexpr bool kRepeatable = true;
  using Reply = Done;
  InodeId inode{};
  /// If true, the reply also waits until the old bytes have been released.
  bool await_release = false;
};

/// Asks how many bytes the shard has yet to release, although no file uses them.
struct CountRetained {
  static constexpr std::string_view kName = "meta.count_retained";
  static constexpr bool kRepeatable = true;
  using Reply = uint64_t;
};

}  // namespace cistern::metadata
