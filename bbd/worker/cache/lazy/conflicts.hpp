// Decides where a cache's changed file is written back, if its own place has something to lose.
//
// The rules are those of stage/placement.hpp, and one more: a file that somebody else has made or
// changed is kept too, whichever of the two is newer.
#pragma once

#include "bbd/worker/cache/lazy/protocol.hpp"
#include "stage/copy/transfer.hpp"

namespace cistern::lazy {

struct Resolution {
  /// Empty if the file is to stay in the cache for now.
  Location destination;
  /// For the job's output, if there was a conflict.
  std::string warning{};
  /// See stage::Copy.
  int64_t replaces_ns = INT64_MAX;
};

/// It may move the file that is at the destination to a backup name. Until `job_is_over`, an
/// unfinished file may yet be finished.
Async<Resolution> resolve_conflict(const stage::Context& staging, fabric::Rpc& rpc,
                                   const stage::Copy& copy, bool job_is_over);

/// Some file systems keep times to the second.
bool is_copy_of(const stage::Info& there, const stage::Info& info);

}  // namespace cistern::lazy
