// VELOC's settings, from its configuration file and the VELOC_ variables that override it.
#pragma once

#include "libckpt/compat/channel.hpp"

namespace cistern::ckpt::compat::veloc {

struct Setup {
  ChannelOptions channel_options;
  /// Between drains, if not every version is drained and not none.
  uint32_t persistent_seconds = 0;
  bool synchronous = false;
};

/// `path` may be empty. It warns of the settings that have no effect.
Result<Setup> read_setup(const std::string& path);

}  // namespace cistern::ckpt::compat::veloc
