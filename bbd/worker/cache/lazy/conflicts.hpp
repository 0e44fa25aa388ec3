// Decides where a cache's changed file is written back to, when replacing the file at its own path
// on backing storage could lose data.
//
// The rules are those of stage/placement.hpp, and one more: a file that somebody else has made or
// changed is kept too, whichever of the two is newer.
#pragma once

#include "bbd/worker/cache/lazy/protocol.hpp"
#include "stage/copy/transfer.hpp"

namespace cistern::lazy {

struct Resolution {
  /// Where to write the file. Empty if it is to stay only in the cache for now.
  Location destination;
  /// A warning for the job's output, if there was a conflict.
  std::string warning{};
  /// The value for stage::Copy::replaces_ns: the copy may replace a newer file that was last
  /// written by this time.
  int64_t replaces_ns = INT64_MAX;
};

/// Decides where `copy` goes, and may move the file at its destination to a backup name. An
/// unfinished file that would replace a good one stays in the cache until `job_is_over`, since it
/// may yet be finished. After that it goes to NAME.partial.
Async<Resolution> resolve_conflict(const stage::Context& staging, fabric::Rpc& rpc,
                                   const stage::Copy& copy, bool job_is_over);

/// True if `existing`, on backing storage, has the kind, size and mtime of `info`. The mtime may be
/// rounded down to the second, as some file systems keep it.
bool is_copy_of(const stage::Info& existing, const stage::Info& info);

}  // namespace cistern::lazy
