// The requests by which libckpt tells its worker of waits and failures that the worker would not
// otherwise see, so that `bbctl report` can count them.
#pragma once

#include <sys/socket.h>

#include "common/system/posix.hpp"

namespace cistern {

/// Says that a rank has stopped computing, to copy a save into its arena or to restore. The request
/// comes with one end of a socket pair. The stall lasts until the other end is closed, so it ends
/// if the rank dies.
struct Stall {
  static constexpr std::string_view kName = "report.stall";
  using Reply = Done;
  bool restoring = false;
};

/// Says that a save was refused before it began, because it is larger than the buffer.
struct NoteOversize {
  static constexpr std::string_view kName = "report.oversize";
  using Reply = Done;
};

/// Owns the rank's end of a Stall's socket pair, and ends the stall when it is destroyed. It shuts
/// the socket down before closing it, since a fork may have copied the descriptor.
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
