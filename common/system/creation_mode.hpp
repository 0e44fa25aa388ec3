// Records the mode and the umask with which a program made a file or a directory.
#pragma once

#include <cstdint>
#include <optional>

namespace cistern {

/// A directory's default ACL takes the place of the umask. So the permissions that a file would
/// have had in another directory, such as a drain's destination, follow from these two values and
/// not from the permissions that it has.
struct CreationMode {
  /// The permissions given to open(2) or mkdir(2). 0 if staging made the file, or it has had a
  /// chmod.
  uint16_t requested = 0;
  /// The program's umask. Empty unless a program made the file.
  std::optional<uint16_t> umask{};
};

}  // namespace cistern
