// VELOC's settings, from its configuration file and the VELOC_ variables that override it.
#pragma once

#include "libckpt/compat/channel.hpp"

namespace cistern::ckpt::compat::veloc {

/// The settings that take effect. Rank 0 reads them in VELOC_Init, and broadcasts them.
struct Setup {
  ChannelOptions channel_options;
  /// The least time between drains, from persistent_interval. It is 0 if every version drains, or
  /// if none does while the job runs.
  uint32_t persistent_seconds = 0;
  /// True with "mode = sync", where the end of a checkpoint waits as VELOC_Checkpoint_wait does.
  bool synchronous = false;
};

/// Reads the file at `path`, unless that is empty, and the environment. It warns of the settings
/// that have no effect.
Result<Setup> read_setup(const std::string& path);

}  // namespace cistern::ckpt::compat::veloc
