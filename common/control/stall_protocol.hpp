// How libckpt tells its worker of waits that the worker has no part in.
#pragma once

#include <string_view>

#include "common/result.hpp"

namespace cistern {

/// A rank is copying a save into its arena, or restoring. The request comes with one end of a pair
/// of sockets, and the stall lasts until the other is closed, so not beyond the rank's death.
struct Stall {
  static constexpr std::string_view kName = "report.stall";
  using Reply = Done;
  bool restoring = false;
};

}  // namespace cistern
