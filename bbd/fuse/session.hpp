// Serves one FUSE mount from the loop.
#pragma once

#include <memory>

#include "bbd/fs/contents.hpp"
#include "bbd/fs/names.hpp"
#include "bbd/runtime/loop.hpp"

namespace cistern::fuse {

class Session {
 public:
  virtual ~Session() = default;

  /// Answers the requests already taken, and closes the connection. Whoever still has a file open
  /// gets ENOTCONN from then on.
  virtual Task<> close() = 0;
};

/// `connection` is /dev/fuse, already mounted.
Result<std::unique_ptr<Session>> serve_mount(Loop& loop, Fd connection, fs::Names& names,
                                             fs::Contents& contents, Owner owner);

}  // namespace cistern::fuse
