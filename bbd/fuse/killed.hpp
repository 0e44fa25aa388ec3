// Tells a process that closes a file from one that is killed with it open.
#pragma once

#include <sys/types.h>

#include "bbd/early/herald.hpp"

namespace cistern::fuse {

/// For the thread that waits for a FLUSH.
early::Closer closer_of(pid_t thread);

}  // namespace cistern::fuse
