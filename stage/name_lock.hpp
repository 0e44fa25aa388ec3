// Keeps another job's rename from coming between a look at a file and the rename that replaces it.
//
// The lock is a hidden symbolic link beside the file, which names its holder's draft. That works on
// storage with no locks of its own. A holder that has died or stalled cannot be waited for, so its
// lock is broken, and its draft is removed first so that it cannot rename after all.
#pragma once

#include "stage/file_system.hpp"

namespace cistern::stage {

class NameLock {
 public:
  NameLock(FileSystem& tree, const Location& destination, std::string temp_file_name);

  /// It goes on without the lock where none can be made, as on storage with no symbolic links.
  Task<> acquire();
  /// True if another has broken it.
  Task<bool> release();

  /// Removes `path` if it is a lock whose holder's draft had a name with this prefix.
  static Task<> sweep(FileSystem& tree, const Location& path, const std::string& prefix);

 private:
  FileSystem& tree_;
  Location path_;
  std::string temp_file_name_;
  bool held_ = false;
};

}  // namespace cistern::stage
