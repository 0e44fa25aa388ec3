// Finds out whether a file is being closed by its program, or because its process was killed.
//
// FUSE sends the same FLUSH for both, so this looks at the closing thread in /proc. The change
// notifier needs to know, since a killed writer's file is unfinished.
#pragma once

#include <sys/types.h>

#include "bbd/worker/writeback/change_notifier.hpp"
#include "common/system/posix.hpp"

namespace cistern::fuse {

/// Each mount has one, in its Mounted.
class CloserIdentifier {
 public:
  /// Returns why `thread` is closing a file. Call it before replying to that thread's FLUSH.
  writeback::Closer identify(pid_t thread);

 private:
  bool is_exiting(pid_t thread);

  /// The thread that closed a file last, and its open /proc/<id>/statm. It usually closes the next
  /// one too, and opening that file costs more than reading it.
  pid_t last_ = 0;
  Fd statm_;
};

}  // namespace cistern::fuse
