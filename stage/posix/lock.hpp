// Locks a file on a shared file system, whether or not that has locks between its nodes.
//
// Some file systems refuse fcntl locks, and some grant the same lock on each node. So the holder
// also keeps a *lease*: a file of its own beside the locked one, whose mtime it renews every 2 s. A
// lease expires after 15 s without a renewal. A contender makes its own lease file first and then
// looks for others, so at least one of two contenders sees the other. All calls block.
#pragma once

#include <future>
#include <memory>
#include <string>

#include "common/system/posix.hpp"

namespace cistern::stage {

/// Owns a lease file that already exists, and removes it when it is destroyed.
class LeaseFile {
 public:
  explicit LeaseFile(std::string path);
  LeaseFile(const LeaseFile&) = delete;
  LeaseFile& operator=(const LeaseFile&) = delete;
  ~LeaseFile();

  /// Starts the thread that renews the lease.
  void keep_alive();
  /// True if another process has found the lease expired, and removed it.
  [[nodiscard]] bool is_lost() const;

 private:
  std::string path_;
  /// The process that made the lease. A forked child has this object too, but must not remove it.
  pid_t owner_;
  /// Destroying this promise stops the thread.
  std::promise<void> alive_;
};

/// An open, locked file and its lease. The lock is held until both are destroyed.
struct LockedFile {
  Fd file;
  std::unique_ptr<LeaseFile> lease;
};

/// Implements Lockable::lock. If another node's process has left a lease, the call watches it for
/// up to 15 s: it takes the lock if the lease expires, and gives EAGAIN if it is renewed.
Result<LockedFile> lock_file(const std::string& path);

}  // namespace cistern::stage
