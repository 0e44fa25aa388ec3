// A lock on one destination name. It keeps another job's rename from coming between the check of an
// existing file and the rename that replaces that file.
//
// The lock is a hidden symbolic link in the same directory, whose target is the name of its
// holder's temporary file. That works on storage with no locks of its own. A holder that has died
// or stalled cannot be waited for, so its lock is broken. Its temporary file is removed first, so
// that it cannot do its rename after all.
#pragma once

#include "stage/file_system.hpp"

namespace cistern::stage {

/// placement.cpp makes one for each rename that must not replace a newer file.
class NameLock {
 public:
  /// `temp_file_name` is the name, with no directory, of the file that is to become `destination`.
  NameLock(FileSystem& tree, const Location& destination, std::string temp_file_name);

  /// Waits for the lock, and breaks it after finding the same holder 1,000 times in a row. Returns
  /// without the lock where none can be made, as on storage with no symbolic links.
  Task<> acquire();
  /// Releases the lock, if it was acquired. Returns true if another job has broken it meanwhile.
  Task<bool> release();

  /// Removes `path` if it is a lock whose holder's temporary name starts with `prefix`.
  static Task<> sweep(FileSystem& tree, const Location& path, const std::string& prefix);

 private:
  FileSystem& tree_;
  Location path_;
  std::string temp_file_name_;
  bool held_ = false;
};

}  // namespace cistern::stage
