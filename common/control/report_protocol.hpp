// What is asked for the sake of `bbctl report`.
#pragma once

#include "common/control/buffer_protocol.hpp"

namespace cistern {

/// When a buffer reached each point in its life, in nanoseconds since 1970, or 0 if it has not.
struct Timestamps {
  int64_t admitted_ns = 0;
  int64_t staging_ns = 0;
  int64_t running_ns = 0;
  int64_t ended_ns = 0;
  /// Its drain has succeeded or failed.
  int64_t settled_ns = 0;
};

struct RunNode {
  std::string name;
  /// How many Slurm gave the job there.
  uint32_t gpus = 0;
  bool lost = false;
};

/// One run of a job, as the coordinator knows it.
struct Run {
  BufferId id;
  uint32_t uid = 0;
  std::string name{};
  /// "40_2" for a task of an array, and otherwise empty.
  std::string array_task{};
  /// Those of all the job's runs that had a buffer.
  std::vector<uint32_t> restarts{};
  Phase phase = Phase::kForming;
  std::string failure{};
  Timestamps timestamps{};
  /// By the same clock.
  int64_t now_ns = 0;
  /// 0 if it asked for no buffer of its own.
  uint64_t bytes_per_node = 0;
  bool is_cache = false;
  std::vector<RunNode> nodes{};
};

// To the coordinator, from the job's owner or an administrator.

struct DescribeRun {
  static constexpr std::string_view kName = "report.run";
  using Reply = Run;
  uint32_t job = 0;
  /// With this, `job` is the id of an array.
  std::optional<uint32_t> task{};
  /// Empty for the latest.
  std::optional<uint32_t> restart{};
};

/// One for each process that has been the node's worker, oldest first.
struct GetTraces {
  static constexpr std::string_view kName = "report.traces";
  using Reply = std::vector<PackedTrace>;
  BufferId id;
  NodeId node{};
};

}  // namespace cistern
