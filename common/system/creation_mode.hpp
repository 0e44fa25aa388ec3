// What a program asked for when it made a file or a directory.
#pragma once

#include <cstdint>
#include <optional>

namespace cistern {

/// A directory's default ACL takes the place of the umask. So the permissions that a file would
/// have had in another directory follow from these, and not from the permissions that it has.
struct CreationMode {
  /// The permissions given to open(2) or mkdir(2). 0 if staging made it, or it has had a chmod.
  uint16_t requested = 0;
  /// Empty unless a program made it.
  std::optional<uint16_t> umask{};
};

}  // namespace cistern
