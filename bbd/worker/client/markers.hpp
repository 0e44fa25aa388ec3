// Facts about a job that must outlast its workers, kept as empty directories beside its
// checkpoints.
#pragma once

#include "bbd/worker/client/buffer_tree.hpp"

namespace cistern::client {

inline Async<> find_marker(stage::Tree& buffer, std::string name) {
  const Location path = join_path(Location::checkpoints(), "." + name);
  co_return status_of(co_await buffer.stat(path, stage::Links::kKeep));
}

inline Async<> create_marker(stage::Tree& buffer, std::string name) {
  const Location path = join_path(Location::checkpoints(), "." + name);
  CO_TRY(co_await make_directories(buffer, path));
  co_return co_await buffer.sync_directory(path);
}

}  // namespace cistern::client
