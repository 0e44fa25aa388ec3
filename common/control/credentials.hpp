// Who a user is, as far as the permissions of files go.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <vector>

namespace cistern {

struct Owner {
  uint32_t uid = 0;
  uint32_t gid = 0;
};

struct Credentials {
  uint32_t uid = 0;
  std::vector<uint32_t> groups{};

  [[nodiscard]] bool is_in(uint32_t group) const { return std::ranges::count(groups, group) > 0; }

  /// R_OK, W_OK and X_OK. A file's owner has all three, being free to change its mode.
  [[nodiscard]] uint32_t rights_to(uint32_t mode, Owner owner) const {
    constexpr uint32_t kAll = R_OK | W_OK | X_OK;
    if (owner.uid == uid) return kAll;
    return (is_in(owner.gid) ? mode >> 3U : mode) & kAll;
  }
};

}  // namespace cistern
