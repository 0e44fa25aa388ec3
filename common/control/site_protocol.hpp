// What the coordinator is asked about jobs and nodes as a whole: by Slurm's burst buffer plugin
// through bbctl, by idle nodes, and by administrators.
#pragma once

#include "common/control/buffer_protocol.hpp"
#include "common/site/dataset_cache.hpp"

namespace cistern {

struct PoolStats {
  std::string name;
  uint64_t capacity_bytes = 0;
  /// Why its devices cannot be used.
  std::string trouble{};
  uint64_t reserved_bytes = 0;
  uint64_t used_bytes = 0;
  /// Of those, what belongs to jobs that have ended.
  uint64_t undrained_bytes = 0;
};

struct NodeStats {
  std::string name;
  std::vector<PoolStats> pools;
  /// Its bbd has been heard from within a minute.
  bool up = true;
  /// As its last worker or the doctor found it. Empty before the first.
  FabricUse fabric{};
};

/// A node's part of a SurveyDatasets.
struct SurveyCommand {
  uint64_t number = 0;
  DatasetFilter filter{};
  /// The node fills this in.
  std::vector<CachedDataset> found{};
};

/// Text for a node to append to a job's output, with the rights of the job's owner.
struct AppendCommand {
  /// Each has a higher one than the last.
  uint64_t number = 0;
  Owner owner{};
  std::string path;
  std::string text;
  /// See Assignment.
  std::vector<uint32_t> groups{};
};

struct NodeCommands {
  /// Those that the node should join ahead of their prologs, and does not know yet.
  std::vector<BufferId> buffers{};
  std::vector<SurveyCommand> surveys{};
  std::vector<AppendCommand> appends{};
};

/// The long poll that every bbd keeps open, so that none needs a port.
struct AwaitCommands {
  static constexpr std::string_view kName = "site.summons";
  using Reply = NodeCommands;
  NodeStats node;
  std::vector<BufferId> known;
  std::vector<SurveyCommand> done{};
  /// The number of the last letter that the node has taken.
  uint64_t last_append = 0;
};

struct ReportStats {
  static constexpr std::string_view kName = "site.figures";
  using Reply = Done;
  NodeStats node;
};

struct ReportAppend {
  static constexpr std::string_view kName = "site.letter";
  using Reply = Done;
  uint64_t number = 0;
  Status appended;
};

/// Starts a job's buffer on its nodes. A long poll, true once its tasks may start or must fail.
/// ECANCELED if that run of the job has ended meanwhile.
struct StartBuffer {
  static constexpr std::string_view kName = "site.start";
  using Reply = bool;
  uint32_t job = 0;
};

/// A long poll, true once the job's dependants or its next run may start. After an error, Slurm
/// keeps the job until it is hurried.
struct AwaitStageOut {
  static constexpr std::string_view kName = "site.stage_out";
  using Reply = bool;
  uint32_t job = 0;
};

/// Has the coordinator ask Slurm about a job now, since it has been cancelled, requeued or hurried.
/// The answer is always true, and comes only after that to the same run's StartBuffer.
struct RefreshJob {
  static constexpr std::string_view kName = "site.review";
  using Reply = bool;
  uint32_t job = 0;
};

/// The buffers that still need these nodes.
struct FindBuffersOnNodes {
  static constexpr std::string_view kName = "site.tenants";
  using Reply = std::vector<BufferId>;
  std::vector<std::string> nodes;
};

/// Says nothing of any one job or user, so anybody may ask.
struct Summary {
  std::vector<NodeStats> nodes;
  /// How many buffers are in each phase before the last.
  std::vector<uint32_t> buffers;
  uint64_t exposed_bytes = 0;
  uint64_t repaired_blocks = 0;
  /// Of the buffers that are draining: for how long the oldest has, and what they all hold.
  uint64_t oldest_drain_seconds = 0;
  uint64_t draining_bytes = 0;
  /// Among those that the coordinator remembers.
  struct Failures {
    uint32_t start = 0;
    uint32_t device = 0;
    uint32_t node = 0;
    uint32_t drain = 0;
    uint32_t expiry = 0;
  } failures{};

  /// Each summed over the nodes.
  [[nodiscard]] std::vector<PoolStats> pools() const;
};

struct GetSummary {
  static constexpr std::string_view kName = "site.summary";
  using Reply = Summary;
};

}  // namespace cistern
