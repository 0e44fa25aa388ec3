// Serves one FUSE mount.
#pragma once

#include <memory>

#include "bbd/early/herald.hpp"
#include "bbd/fs/view.hpp"
#include "bbd/report/meter.hpp"
#include "bbd/runtime/loop.hpp"

namespace cistern::fuse {

/// Its threads end only with the mount, so it must live as long as the process.
class Session {
 public:
  virtual ~Session() = default;

  /// Answers the requests already taken. Whoever still has a file open gets ENOTCONN from then on.
  /// It returns warnings for the job's output.
  virtual Task<std::vector<std::string>> close() = 0;
};

/// `connection` is /dev/fuse, already mounted. `herald` and `meter` may be null.
Result<std::unique_ptr<Session>> serve_mount(Loop& loop, Fd connection, fs::View& view,
                                             early::Herald* herald, report::Meter* meter);

}  // namespace cistern::fuse
