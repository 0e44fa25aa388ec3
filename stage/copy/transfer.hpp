// Copies a file or a tree between the buffer and backing storage, on all of a crew's workers.
#pragma once

#include "common/async/clock.hpp"
#include "common/control/buffer_state.hpp"
#include "stage/copy/work_item.hpp"

namespace cistern::stage {

struct Context {
  Clock& clock;
  Trees trees;
  CopyPool& copy_pool;
  /// Each transfer sets `existing`, `mode` and `keeps_newer` for itself.
  CopyOptions options;
  /// For a checkpoint's drain: it has just made sure that no other job has its destination.
  bool has_lock = false;
  /// All that the job stages, so that a link can lead to what another directive copies.
  std::span<const Staging> directives{};
  /// Leaves out the files that backing storage has already. See is_only_copy.
  bool skips_saved = false;
};

/// Copies a file to its destination, or a directory's contents into it. Missing parents are made,
/// each file appears whole or not at all, and nothing else at the destination is touched. Its
/// memory does not grow with the number of files.
///
/// A copy into the buffer stops at its first failure. A copy out of it saves all that it can.
Task<Outcome> transfer(const Context& context, const Staging& staging);
/// The same, for a caller that needs all of it. The error is its first failure.
Async<> transfer_whole(const Context& context, const Staging& staging);

}  // namespace cistern::stage
