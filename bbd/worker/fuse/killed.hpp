// Tells a process that closes a file from one that is killed with it open.
#pragma once

#include <sys/types.h>

#include "bbd/worker/writeback/change_notifier.hpp"
#include "common/system/posix.hpp"

namespace cistern::fuse {

class Closers {
 public:
  /// For the thread that waits for a FLUSH.
  writeback::Closer identify(pid_t thread);

 private:
  bool is_exiting(pid_t thread);

  /// The last closer is usually the next, and opening its file costs more than reading it.
  pid_t last_ = 0;
  Fd statm_;
};

}  // namespace cistern::fuse
