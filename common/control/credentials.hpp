// The identities that file permissions are checked against.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <vector>

namespace cistern {

/// The user and group that own a file or a job.
struct Owner {
  uint32_t uid = 0;
  uint32_t gid = 0;
};

/// A user who asks for access, with all of that user's groups.
struct Credentials {
  uint32_t uid = 0;
  std::vector<uint32_t> groups{};

  [[nodiscard]] bool is_in(uint32_t group) const { return std::ranges::count(groups, group) > 0; }

  /// Returns which of R_OK, W_OK and X_OK this user has on a file. The file's owner has all three,
  /// being free to change its mode.
  [[nodiscard]] uint32_t rights_to(uint32_t mode, Owner owner) const {
    constexpr uint32_t kAll = R_OK | W_OK | X_OK;
    if (owner.uid == uid) return kAll;
    return (is_in(owner.gid) ? mode >> 3U : mode) & kAll;
  }
};

}  // namespace cistern
