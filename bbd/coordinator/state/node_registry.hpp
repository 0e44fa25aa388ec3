// The nodes whose bbd is in touch, and the buffers to which each is summoned.
#pragma once

#include <map>
#include <set>

#include "common/async/sync.hpp"
#include "common/control/site_protocol.hpp"
#include "common/control/volume_protocol.hpp"

namespace cistern::coordinator {

/// It is not recorded: after a restart the nodes poll again, and Slurm's hooks ask again.
class NodeRegistry {
 public:
  explicit NodeRegistry(Clock& clock) : clock_(clock) {}

  void request_start(const Job& job);
  void cancel_start(const Job& job);
  Task<NodeCommands> await(const AwaitCommands& request);
  void note_figures(const NodeFigures& node);
  /// Until the node next gives its figures.
  void note_trouble(const std::string& node, const std::string& pool, const std::string& trouble);
  Task<DatasetSurvey> survey(const DatasetFilter& filter);
  /// Has a node append a letter, which gets its number here. ENOTCONN if the node does not answer.
  Async<> deliver(std::string node, AppendCommand append);
  void acknowledge(const ReportAppend& report);

  /// Just after a start, it first lets the nodes get in touch.
  Task<std::set<std::string>> nodes_up();

  [[nodiscard]] std::vector<NodeFigures> figures() const;
  /// Just after a start, a node that has not been heard from yet is taken to be up.
  [[nodiscard]] bool can_hold(const std::string& node, const std::string& pool) const;

 private:
  struct Entry {
    Signal started_by_hook;
    std::set<BufferId> commands{};
    std::vector<PoolFigures> pools{};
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
  /// For each letter that is under way, the node's answer once it has come.
  std::map<uint64_t, std::optional<Status>> deliveries_;
  uint64_t last_append_ = static_cast<uint64_t>(clock_.wall_ns());
  Instant started_ = clock_.now();
  Signal answered_{clock_};
};

}  // namespace cistern::coordinator
