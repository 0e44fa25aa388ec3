// Reads a checkpoint's settings from ckpt_open_with's options, the job's directive and the
// environment. docs/libckpt.md lists the keys.
#pragma once

#include <csignal>

#include "common/control/checkpoint_protocol.hpp"

namespace cistern::ckpt {

/// The settings of ckpt_should_stop: signal=, margin= and time_limit=.
struct StopOptions {
  std::vector<int> signals{SIGTERM, SIGUSR1};
  double margin_seconds = 10;
  /// The job's time limit, counted from the open. If set, it is used in place of Slurm's.
  std::optional<double> time_limit_seconds;
};

struct Options {
  CheckpointSet checkpoint_set;
  /// True if a run that has restored nothing may save below an existing version.
  bool fresh = false;
  /// The limit of each rank's arena, or empty for the default.
  std::optional<uint64_t> arena_bytes{};
  StopOptions stop{};
};

/// Parses `text`, whose KEY=VALUE pairs override the `directive`. If neither gives a destination,
/// it is $CISTERN_CKPT_DIR. Fails with EINVAL if that is not set either.
Result<Options> read_options(const std::string& name, std::string_view text,
                             const std::optional<CheckpointPolicy>& directive);

}  // namespace cistern::ckpt
