// Serves the FUSE mount of a buffer, by turning the kernel's requests into calls on a client::View.
//
// request_threads.hpp reads the requests, and request.hpp introduces their handlers. Read-only
// volumes are served by dataset_session.hpp instead.
#pragma once

#include <memory>

#include "bbd/worker/client/view.hpp"
#include "bbd/worker/report/meter.hpp"
#include "bbd/worker/writeback/change_notifier.hpp"
#include "common/runtime/loop.hpp"

namespace cistern::fuse {

/// The Worker owns the one for its own buffer, and worker::Volumes those for persistent buffers.
/// Its threads end only with the mount, so it must live as long as the process.
class Session {
 public:
  virtual ~Session() = default;

  /// Waits until the requests in progress are answered, and interrupts those that wait for a lock.
  /// Later requests get ENOTCONN, also on files that are still open. Returns warnings for
  /// the job's output.
  virtual Task<std::vector<std::string>> close() = 0;
};

/// Starts serving. `connection` is /dev/fuse, already mounted. `change_notifier` and `meter`
/// may be null.
Result<std::unique_ptr<Session>> serve_mount(Loop& loop, ThreadPool& lanes, Fd connection,
                                             client::View& view,
                                             writeback::ChangeNotifier* change_notifier,
                                             report::Meter* meter);

}  // namespace cistern::fuse
