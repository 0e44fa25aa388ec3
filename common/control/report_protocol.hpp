// The requests with which `bbctl report` fetches a job's measurements from the coordinator.
#pragma once

#include "common/control/buffer_protocol.hpp"

namespace cistern {

/// When a buffer reached each point in its life cycle, in nanoseconds since 1970, or 0 if it has
/// not.
struct Timestamps {
  /// The coordinator made its record.
  int64_t admitted_ns = 0;
  /// The stage-in began.
  int64_t staging_ns = 0;
  /// The buffer was ready for the job.
  int64_t running_ns = 0;
  /// The job ended.
  int64_t ended_ns = 0;
  /// The drain succeeded or failed.
  int64_t settled_ns = 0;
};

struct RunNode {
  std::string name;
  /// How many GPUs Slurm gave the job on this node.
  uint32_t gpus = 0;
  /// True if the node was dropped from the buffer.
  bool lost = false;
};

/// One run of a job, as the coordinator knows it.
struct Run {
  BufferId id;
  uint32_t uid = 0;
  /// The job's name.
  std::string name{};
  /// "40_2" for a task of an array, and otherwise empty.
  std::string array_task{};
  /// The restart counts of all of the job's runs that had a buffer.
  std::vector<uint32_t> restarts{};
  Phase phase = Phase::kStarting;
  std::string failure{};
  Timestamps timestamps{};
  /// The time of this reply, by the same clock as `timestamps`.
  int64_t now_ns = 0;
  /// The buffer's capacity on each node, or 0 if the job asked for no buffer of its own.
  uint64_t bytes_per_node = 0;
  bool is_cache = false;
  std::vector<RunNode> nodes{};
};

// Requests to the coordinator, from the job's owner or an administrator.

struct DescribeRun {
  static constexpr std::string_view kName = "report.run";
  using Reply = Run;
  uint32_t job = 0;
  /// A task's index in a job array. If it is given, `job` is the array's id.
  std::optional<uint32_t> task{};
  /// Which run of the job. Empty for the latest.
  std::optional<uint32_t> restart{};
};

/// Returns one trace for each process that has been the node's worker, oldest first.
struct GetTraces {
  static constexpr std::string_view kName = "report.traces";
  using Reply = std::vector<PackedTrace>;
  BufferId id;
  NodeId node{};
};

}  // namespace cistern
