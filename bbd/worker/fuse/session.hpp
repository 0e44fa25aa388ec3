// Serves one FUSE mount.
#pragma once

#include <memory>

#include "bbd/worker/client/view.hpp"
#include "bbd/worker/report/meter.hpp"
#include "bbd/worker/writeback/change_notifier.hpp"
#include "common/runtime/loop.hpp"

namespace cistern::fuse {

/// Its threads end only with the mount, so it must live as long as the process.
class Session {
 public:
  virtual ~Session() = default;

  /// Answers the requests already taken. Whoever still has a file open gets ENOTCONN from then on.
  /// It returns warnings for the job's output.
  virtual Task<std::vector<std::string>> close() = 0;
};

/// `connection` is /dev/fuse, already mounted. `change_notifier` and `meter` may be null.
Result<std::unique_ptr<Session>> serve_mount(Loop& loop, Fd connection, client::View& view,
                                             writeback::ChangeNotifier* change_notifier,
                                             report::Meter* meter);

}  // namespace cistern::fuse
