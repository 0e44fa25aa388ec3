// One job's exclusive lock on a checkpoint's directory on backing storage.
//
// It is a lock on a file there (see Lockable in stage/backing.hpp), so it holds between clusters
// and without a buffer, and ends with its process. The file names the holder and its state, so that
// the next job in a chain can wait for a drain. A job that cannot write in the directory goes on
// without the lock.
#pragma once

#include "stage/backing.hpp"

namespace cistern::stage {

/// The leader's SetCommitter owns one for its checkpoint set. Without a buffer, libckpt's direct
/// back end does. Its calls must not overlap.
class DestinationLock {
 public:
  /// What the holder is doing. kHeld means that its drain has failed, and its buffer is held.
  enum class State : uint8_t { kRunning, kDraining, kHeld };

  /// `owner` is the name by which other jobs' messages refer to this one.
  DestinationLock(Backing backing, Location directory, std::string owner)
      : backing_(backing), directory_(std::move(directory)), owner_(std::move(owner)) {}

  /// Takes the lock unless it is held already, and removes what dead jobs left unfinished. Returns
  /// a warning, or an empty string. If another job has the lock, the error is EBUSY while that job
  /// runs, EAGAIN while it drains, and ECANCELED once its drain has failed. `umask` is for the
  /// directory, if that is new.
  Async<std::string> take(uint32_t umask);
  /// Asks the storage whether this job still has the lock. Its lease can expire, as in an outage.
  Task<bool> is_held();
  /// Writes the job's state in the lock file, if it holds the lock, for other jobs to read.
  Task<> announce(State state);
  /// Removes the lock file, and the directory too if take() made it and it is still empty.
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
