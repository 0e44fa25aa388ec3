// A *marker* records that some step of a job has been done, such as a stage_out directive, so that
// a retry or a restarted worker knows. It is an empty directory named ".NAME" beside the job's
// checkpoints in the buffer, so it outlasts the worker that made it.
#pragma once

#include "bbd/worker/client/buffer_tree.hpp"

namespace cistern::client {

/// Succeeds if the marker exists. ENOENT if it does not.
inline Async<> find_marker(stage::Tree& buffer, std::string name) {
  const Location path = join_path(Location::checkpoints(), "." + name);
  co_return status_of(co_await buffer.stat(path, stage::Links::kKeep));
}

/// Creates the marker unless it exists, and syncs it.
inline Async<> create_marker(stage::Tree& buffer, std::string name) {
  const Location path = join_path(Location::checkpoints(), "." + name);
  CO_TRY(co_await make_directories(buffer, path));
  co_return co_await buffer.sync_directory(path);
}

}  // namespace cistern::client
