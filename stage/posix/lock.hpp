// Locks a file on a shared file system, whether or not that has locks between its nodes.
//
// Some refuse fcntl locks, and some grant the same lock on each node. So the holder also keeps a
// lease: a file of its own beside the locked one, whose time it renews. A contender makes its own
// file first and then looks for others, so at least one of two sees the other. All calls block.
#pragma once

#include <future>
#include <memory>
#include <string>

#include "common/system/posix.hpp"

namespace cistern::stage {

/// The file is removed with this object.
class LeaseFile {
 public:
  explicit LeaseFile(std::string path);
  LeaseFile(const LeaseFile&) = delete;
  LeaseFile& operator=(const LeaseFile&) = delete;
  ~LeaseFile();

  /// Starts the thread that renews it.
  void keep_alive();
  /// True if another process has found it expired, and removed it.
  [[nodiscard]] bool is_lost() const;

 private:
  std::string path_;
  /// A forked child has this object too, and must leave the file alone.
  pid_t owner_;
  /// Its destruction stops the thread.
  std::promise<void> alive_;
};

struct LockedFile {
  Fd file;
  std::unique_ptr<LeaseFile> lease;
};

/// See Lockable::lock. A lease that another node's process has left is watched until it expires, or
/// is renewed.
Result<LockedFile> lock_file(const std::string& path);

}  // namespace cistern::stage
