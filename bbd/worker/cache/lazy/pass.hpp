// One look through a cache, which makes its directory like it.
//
// What is new, changed or moved is copied to its place, whole. Only then is anything removed there,
// and only what the cache once stood for and nobody else has changed.
#pragma once

#include "bbd/worker/cache/lazy/protocol.hpp"
#include "stage/copy/transfer.hpp"

namespace cistern::lazy {

struct PassOptions {
  /// Between its start and its first copy.
  Duration pause{};
  /// It leaves the files that have changed since so long before its start.
  std::optional<Duration> youth{};
  /// Nobody reads any more, so it may change the attributes of what the cache reads from.
  bool last = false;
  /// See DesiredState.
  Location redirect{};
  bool job_is_over = false;
};

struct PassReport {
  Outcome outcome;
  /// What no later pass will say again: removals that it gave up, and conflicts.
  std::vector<std::string> notices{};
  bool progressed = false;
  bool left_some = false;
  /// The time that it took, if it had nothing to copy.
  Duration walking{};
};

/// `top` is the directory, without links.
Task<PassReport> run_pass(const stage::Context& staging, fabric::Rpc& rpc, const Location& top,
                          const PassOptions& options);

}  // namespace cistern::lazy
