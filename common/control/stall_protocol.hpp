// How libckpt tells its worker of waits and refusals that the worker has no part in.
#pragma once

#include <sys/socket.h>

#include "common/system/posix.hpp"

namespace cistern {

/// A rank is copying a save into its arena, or restoring. The request comes with one end of a pair
/// of sockets, and the stall lasts until the other is closed, so not beyond the rank's death.
struct Stall {
  static constexpr std::string_view kName = "report.stall";
  using Reply = Done;
  bool restoring = false;
};

/// A save was refused before it began, for being larger than the buffer.
struct NoteOversize {
  static constexpr std::string_view kName = "report.oversize";
  using Reply = Done;
};

/// The rank's end. It is shut down and not only closed, since a fork may have copied it.
class Stalled {
 public:
  explicit Stalled(Fd end = {}) : end_(std::move(end)) {}
  ~Stalled() {
    if (end_) ::shutdown(end_.get(), SHUT_RDWR);
  }

 private:
  Fd end_;
};

}  // namespace cistern
