// The requests to the coordinator about nodes and jobs across the site. They come from each node's
// bbd, from Slurm's burst buffer plugin through bbctl, and from administrators.
#pragma once

#include "common/control/buffer_protocol.hpp"
#include "common/site/dataset_cache.hpp"

namespace cistern {

/// The space in one *pool*, which is a named set of devices that buffers are allocated from. It is
/// for one node, or summed over all.
struct PoolStats {
  std::string name;
  uint64_t capacity_bytes = 0;
  /// Why the pool's devices cannot be used. Empty if they can.
  std::string device_failure{};
  uint64_t reserved_bytes = 0;
  uint64_t used_bytes = 0;
  /// The part of `used_bytes` that belongs to jobs which have ended.
  uint64_t undrained_bytes = 0;
};

/// One node's pools and health.
struct NodeStats {
  std::string name;
  std::vector<PoolStats> pools;
  /// True if the node's bbd has been heard from within a minute.
  bool up = true;
  /// The fabric as the node's last worker, or `bbctl doctor`, found it. Empty before either has
  /// run.
  FabricUse fabric{};
};

/// Tells a node to list or evict its cached datasets, as its part of a SurveyDatasets.
struct SurveyCommand {
  /// Identifies the survey.
  uint64_t number = 0;
  DatasetFilter filter{};
  /// The node fills this in, and returns the command in AwaitCommands::done.
  std::vector<CachedDataset> found{};
};

/// Tells a node to append text to a job's output, with the rights of the job's owner.
struct AppendCommand {
  /// Identifies the command. Each has a higher number than the last.
  uint64_t number = 0;
  Owner owner{};
  std::string path;
  std::string text;
  /// The owner's groups, as in Assignment::groups.
  std::vector<uint32_t> groups{};
};

/// The work that the coordinator has for one node.
struct NodeCommands {
  /// Buffers that the node does not know yet, and should join without waiting for their prologs.
  std::vector<BufferId> buffers{};
  std::vector<SurveyCommand> surveys{};
  std::vector<AppendCommand> appends{};
};

/// The long poll that every bbd keeps open. The coordinator gives commands by replying to it, so
/// that no bbd needs to listen on a port.
struct AwaitCommands {
  static constexpr std::string_view kName = "site.commands";
  using Reply = NodeCommands;
  NodeStats node;
  /// The buffers that the node has joined already.
  std::vector<BufferId> known;
  /// The surveys from the last reply, with their results.
  std::vector<SurveyCommand> done{};
  /// The number of the last AppendCommand that the node has received.
  uint64_t last_append = 0;
};

/// From a bbd whose stats have changed, without waiting for its next AwaitCommands.
struct ReportStats {
  static constexpr std::string_view kName = "site.report_stats";
  using Reply = Done;
  NodeStats node;
};

/// From a bbd. Gives the result of the AppendCommand with this number.
struct ReportAppend {
  static constexpr std::string_view kName = "site.report_append";
  using Reply = Done;
  uint64_t number = 0;
  Status appended;
};

/// From Slurm's pre_run hook. Starts a job's buffer on its nodes. It is a long poll, true once the
/// job's tasks may start or must fail. ECANCELED if that run of the job has ended meanwhile.
struct StartBuffer {
  static constexpr std::string_view kName = "site.start";
  using Reply = bool;
  uint32_t job = 0;
};

/// From Slurm's data_out hook. A long poll, true once the job's dependants or its next run may
/// start. After an error, Slurm keeps the job until its stage-out is ended, as by scancel --hurry.
struct AwaitStageOut {
  static constexpr std::string_view kName = "site.stage_out";
  using Reply = bool;
  uint32_t job = 0;
};

/// From Slurm's teardown hook. Has the coordinator ask Slurm about a job at once, since it has been
/// cancelled, requeued or hurried. The reply is always true, and never comes before the reply to
/// the same run's StartBuffer.
struct RefreshJob {
  static constexpr std::string_view kName = "site.refresh_job";
  using Reply = bool;
  uint32_t job = 0;
};

/// From `bbctl wait --node`, for an administrator. Lists the buffers that still need these nodes.
struct FindBuffersOnNodes {
  static constexpr std::string_view kName = "site.buffers_on_nodes";
  using Reply = std::vector<BufferId>;
  std::vector<std::string> nodes;
};

/// The state of the whole site. It says nothing of any one job or user, so anybody may ask for it.
struct Summary {
  std::vector<NodeStats> nodes;
  /// How many jobs' buffers are in each phase before kReleased, indexed by Phase.
  std::vector<uint32_t> buffers;
  /// This and `repaired_blocks` sum the Usage of the buffers that are not released.
  uint64_t exposed_bytes = 0;
  uint64_t repaired_blocks = 0;
  /// How long ago the job of the oldest draining buffer ended.
  uint64_t oldest_drain_seconds = 0;
  /// The bytes in all buffers that are draining.
  uint64_t draining_bytes = 0;
  /// Counts the buffers that have had each kind of failure, among those that the coordinator still
  /// has records of.
  struct Failures {
    uint32_t start = 0;
    uint32_t device = 0;
    uint32_t node = 0;
    uint32_t drain = 0;
    uint32_t expiry = 0;
  } failures{};

  /// Returns each pool's stats, summed over the nodes.
  [[nodiscard]] std::vector<PoolStats> pools() const;
};

struct GetSummary {
  static constexpr std::string_view kName = "site.summary";
  using Reply = Summary;
};

}  // namespace cistern
