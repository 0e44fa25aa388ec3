// One write-back *pass*: a walk through a cache that makes the cached directory on backing storage
// match it. write_back.hpp decides when passes run.
//
// Whatever is new, changed or moved is first copied, whole, to its path in that directory. Only
// then is anything removed there, and only former sources of the cache's inodes that nobody else
// has changed.
#pragma once

#include "bbd/worker/cache/lazy/protocol.hpp"
#include "stage/copy/transfer.hpp"

namespace cistern::lazy {

struct PassOptions {
  /// How long the pass waits between its start and its walk.
  Duration pause{};
  /// If set, the pass skips the files whose contents changed less than this long before its start,
  /// or after it.
  std::optional<Duration> min_age{};
  /// True for the final pass, which also writes back changes of attributes alone. That must wait
  /// until nobody reads, since it makes a source look changed.
  bool last = false;
  /// If not empty, files go under this directory instead (see DesiredState::redirect). Nothing is
  /// then removed, and no inode gets a new source.
  Location redirect{};
  /// True if unfinished files can no longer be finished. See resolve_conflict().
  bool job_is_over = false;
};

struct PassReport {
  Outcome outcome;
  /// Warnings that no later pass will repeat: removals that were given up, and conflicts.
  std::vector<std::string> notices{};
  /// True if the pass wrote something back, or removed something.
  bool progressed = false;
  /// True if the pass skipped a file, or could not confirm that it arrived.
  bool files_remain = false;
  /// How long the walk took. It is 0 if the pass had files to copy.
  Duration walk_time{};
};

/// Runs one pass. `top` is the cached directory's real path, with no symbolic links in it. Passes
/// must not overlap.
Task<PassReport> run_pass(const stage::Context& staging, fabric::Rpc& rpc, const Location& top,
                          const PassOptions& options);

}  // namespace cistern::lazy
