// What ckpt_open_with's options, the job's directive and the environment say about a checkpoint.
#pragma once

#include <csignal>

#include "common/control/checkpoint_protocol.hpp"

namespace cistern::ckpt {

struct StopOptions {
  std::vector<int> signals{SIGTERM, SIGUSR1};
  double margin_seconds = 10;
  /// From the open. It takes the place of Slurm's.
  std::optional<double> time_limit_seconds;
};

struct Options {
  CheckpointSet checkpoint_set;
  bool fresh = false;
  std::optional<uint64_t> arena_bytes{};
  StopOptions stop{};
};

Result<Options> read_options(const std::string& name, std::string_view text,
                             const std::optional<CheckpointPolicy>& directive);

}  // namespace cistern::ckpt
