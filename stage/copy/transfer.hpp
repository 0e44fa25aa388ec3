// Copies a file or a directory tree between the buffer and backing storage. The caller's process,
// usually the leader, walks the source, and the workers of a CopyPool move the bytes.
#pragma once

#include "common/async/clock.hpp"
#include "common/control/buffer_state.hpp"
#include "stage/copy/work_item.hpp"

namespace cistern::stage {

/// What a transfer needs besides its source and destination. It is cheap enough to copy, which a
/// caller does to change an option.
struct Context {
  Clock& clock;
  Trees trees;
  CopyPool& copy_pool;
  /// Each transfer sets `existing`, `mode` and `keeps_newer` for itself.
  CopyOptions options;
  /// For a checkpoint's drain: true if the caller has just checked that it holds the
  /// DestinationLock, so that no other job is writing to the destination.
  bool has_lock = false;
  /// All of the job's directives, so that a link can lead to what another directive copies.
  std::span<const Staging> directives{};
  /// If true, files that backing storage already has are left out. See is_only_copy.
  bool skips_saved = false;
};

/// Copies a file to its destination, or a directory's contents into it. Missing parents are made,
/// each file appears whole or not at all, and nothing else at the destination is touched. Its
/// memory does not grow with the number of files.
///
/// A copy into the buffer stops at its first failure. A copy out of it saves all that it can.
Task<Outcome> transfer(const Context& context, const Staging& staging);
/// Calls transfer() for a caller that needs every file. Fails with EIO and the first failure's
/// message if any file fails, and drops the warnings.
Async<> transfer_whole(const Context& context, const Staging& staging);

}  // namespace cistern::stage
