// Tracks which nodes' bbd is in touch, and queues commands for each.
//
// A bbd has no port. It keeps a long poll open, and the reply carries its commands: start a buffer,
// survey the dataset cache, or append to a job's output.
#pragma once

#include <map>
#include <set>

#include "common/async/sync.hpp"
#include "common/control/site_protocol.hpp"
#include "common/control/volume_protocol.hpp"

namespace cistern::coordinator {

/// The Coordinator owns the one instance. Nothing in it is stored: after a restart the nodes poll
/// again, and Slurm's hooks ask again.
class NodeRegistry {
 public:
  explicit NodeRegistry(Clock& clock) : clock_(clock) {}

  /// Tells each of a job's nodes to join its buffer without waiting for a prolog. The command stays
  /// queued until cancel_start().
  void request_start(const Job& job);
  void cancel_start(const Job& job);
  /// Serves a node's long poll: takes its statistics and survey results, and returns its commands.
  Task<NodeCommands> await_commands(const AwaitCommands& request);
  /// Takes a node's statistics for its pools and fabric, and counts the node as heard from.
  void note_stats(const NodeStats& node);
  /// Marks a node's pool as unusable, until the node next sends its statistics.
  void note_pool_failure(const std::string& node, const std::string& pool,
                         const std::string& device_failure);
  /// Asks each node that is up for its cached datasets, and sums the answers that come within
  /// 20 s.
  Task<DatasetSurvey> survey(const DatasetFilter& filter);
  /// Has a node append text to a job's output, and returns the node's result. ENOTCONN if the
  /// node does not answer within 15 s.
  Async<> append_on(std::string node, AppendCommand append);
  /// Hands a node's result to the append_on() that waits for it.
  void acknowledge(const ReportAppend& report);

  /// Returns the nodes that have been heard from within a minute. In the coordinator's first 10 s,
  /// it waits for at least one.
  Task<std::set<std::string>> nodes_up();

  /// Returns each node's latest statistics, sorted by the node's name.
  [[nodiscard]] std::vector<NodeStats> stats() const;
  /// True if the node is up and its pool is usable. In the coordinator's first 10 s, that is
  /// assumed of a node that has not been heard from yet.
  [[nodiscard]] bool can_hold(const std::string& node, const std::string& pool) const;

 private:
  struct Entry {
    Signal has_commands;
    /// The buffers that the node should join.
    std::set<BufferId> starts{};
    std::vector<PoolStats> pools{};
    std::optional<Instant> last_heard{};
    std::vector<SurveyCommand> surveys{};
    std::map<uint64_t, AppendCommand> appends{};
    FabricUse fabric{};
  };

  Entry& entry_of(const std::string& node);
  [[nodiscard]] bool is_up(const Entry& entry) const;

  Clock& clock_;
  std::map<std::string, Entry> nodes_;
  /// For each survey that is under way, what the nodes have found.
  std::map<uint64_t, std::map<std::string, std::vector<CachedDataset>>> surveys_;
  uint64_t last_survey_ = static_cast<uint64_t>(clock_.wall_ns());
  /// For each append command that is under way, the node's answer once it has come.
  std::map<uint64_t, std::optional<Status>> append_results_;
  uint64_t last_append_ = static_cast<uint64_t>(clock_.wall_ns());
  Instant started_ = clock_.now();
  Signal answered_{clock_};
};

}  // namespace cistern::coordinator
