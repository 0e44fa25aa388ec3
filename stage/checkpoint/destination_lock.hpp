// One job's claim on a checkpoint's directory on backing storage.
//
// It is a lock on a file there (see posix_lock.hpp), so it holds between clusters and without a
// buffer, and ends with its process. The file says who has it and how far they are, so that the
// next job in a chain can wait for a drain. In a place that it cannot write, a job goes on without
// one.
#pragma once

#include "stage/backing.hpp"

namespace cistern::stage {

/// Its calls must not overlap.
class DestinationLock {
 public:
  enum class State : uint8_t { kRunning, kDraining, kHeld };

  /// `owner` names the job to others.
  DestinationLock(Backing backing, Location directory, std::string owner)
      : backing_(backing), directory_(std::move(directory)), owner_(std::move(owner)) {}

  /// Takes the claim unless it has it, and clears away what dead jobs left unfinished. Its value is
  /// a warning, or empty. Another job's claim gives EBUSY if that one runs, EAGAIN if it is
  /// draining, and ECANCELED if its drain has failed. `umask` is for the directory, if that is new.
  Async<std::string> take(uint32_t umask);
  /// A lease can be lost, as in an outage.
  Task<bool> is_held();
  Task<> announce(State state);
  Task<> release();

 private:
  Task<> clear_scratch();
  [[nodiscard]] Location path() const;
  [[nodiscard]] Tree& tree() const { return backing_.of(directory_); }

  Backing backing_;
  Location directory_;
  std::string owner_;
  bool made_directory_ = false;
  std::unique_ptr<File> lock_;
};

}  // namespace cistern::stage
