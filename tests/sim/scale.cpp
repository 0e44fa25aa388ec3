#include "tests/sim/scale.hpp"

#include <ctime>

#include "common/runtime/server.hpp"
#include "tests/sim/checks.hpp"

namespace cistern::sim {
namespace {

constexpr double kMaxGrowth = 2;

struct Cost {
  std::string phase;
  /// The messages that a node has sent and received in this phase: the mean, and the maximum.
  double mean_messages = 0;
  uint64_t most_messages = 0;
  /// The mean number of peers that a node has sent to, in this phase or before.
  double mean_peers = 0;
  uint64_t decisions = 0;
  /// The CPU time of this process, which does the work of all nodes, divided by their number.
  double cpu_ms_per_node = 0;
  double simulated_seconds = 0;
};

class Tally {
 public:
  explicit Tally(Cluster& cluster) : cluster_(cluster), messages_(cluster.nodes.size()) {}

  /// Records the cost of all that has happened since the last call.
  void end_phase(std::string phase) {
    Cost cost{std::move(phase)};
    const std::vector<Process*> processes = cluster_.survivors();
    const auto nodes = static_cast<double>(processes.size());
    for (const Process* process : processes) {
      const fakes::Traffic traffic = process->traffic();
      const uint64_t total = traffic.messages + process->control_messages;
      const uint64_t messages = total - std::exchange(messages_[process->node], total);
      cost.mean_messages += static_cast<double>(messages) / nodes;
      cost.most_messages = std::max(cost.most_messages, messages);
      cost.mean_peers += static_cast<double>(traffic.peers.size()) / nodes;
    }
    cost.decisions = std::exchange(cluster_.decisions, 0);
    const std::clock_t cpu = std::clock();
    cost.cpu_ms_per_node =
        1e3 * static_cast<double>(cpu - std::exchange(cpu_, cpu)) / CLOCKS_PER_SEC / nodes;
    const Instant now = cluster_.clock.now();
    cost.simulated_seconds = std::chrono::duration<double>(now - std::exchange(time_, now)).count();
    costs.push_back(std::move(cost));
  }

  std::vector<Cost> costs;

 private:
  Cluster& cluster_;
  std::vector<uint64_t> messages_;
  std::clock_t cpu_ = std::clock();
  Instant time_ = cluster_.clock.now();
};

Task<> ask_for_space(Process& process, uint32_t& answers) {
  fakes::must(co_await process.engine->contents().space());
  ++answers;
}

// Tasks refer to the cluster and the workload for good, so these are never destroyed.
std::vector<Cost> run_job(uint32_t nodes, Protection protection) {
  Cluster& cluster =
      *new Cluster(*new Site(1), nodes,
                   fmt::format("#BB buffer capacity_per_node=64MiB\n"
                               "#BB stage_out source=$BB_JOB destination=out\n"
                               "#BB checkpoint destination=saved protection={} drain_every=100",
                               to_string(protection)));
  Workload& workload = *new Workload(cluster);
  Tally tally(cluster);
  cluster.await("the job starts", [&] {
    return cluster.record.desired.phase == Phase::kRunning && cluster.is_protected();
  });
  tally.end_phase("start-up");

  fakes::must(cluster.clock.finish(workload.save(*cluster.survivors().front())));
  tally.end_phase("checkpoint");
  cluster.clock.pass(10s);
  tally.end_phase("10 s after it");

  uint32_t answers = 0;
  for (Process* process : cluster.survivors()) detach(ask_for_space(*process, answers));
  cluster.await("statfs returns", [&] { return answers == nodes; });
  tally.end_phase("statfs on all");

  cluster.wipe(nodes / 2);
  cluster.await("the buffer is whole again", [&] { return cluster.is_protected(); });
  cluster.clock.pass(10s);
  tally.end_phase("a lost node");

  cluster.end_job();
  cluster.await("the drain ends", [&] { return cluster.record.desired.phase >= Phase::kHeld; });
  tally.end_phase("drain, teardown");
  check_drain(cluster, workload.expected);
  return tally.costs;
}

std::string growth_beyond(const Cost& base, const Cost& cost, double more_nodes) {
  // Counts below this are rounded up, so that a nearly silent phase may gain a few messages.
  static constexpr double kFewMessages = 8;
  const auto grows = [](double from, double to) {
    return to > kMaxGrowth * std::max(from, kFewMessages);
  };
  if (grows(base.mean_messages, cost.mean_messages)) return "messages per node";
  if (grows(static_cast<double>(base.most_messages),
            static_cast<double>(cost.most_messages) / more_nodes))
    return "messages at the busiest node";
  if (grows(base.mean_peers, cost.mean_peers)) return "peers per node";
  return {};
}

}  // namespace

void compare_sizes(const std::vector<uint32_t>& sizes) {
  raise_descriptor_limit();  // Each rank has an arena.
  std::string failures;
  for (const Protection protection : {Protection::kMirror, Protection::kParity}) {
    fmt::print("{:<16} {:>6} {:>9} {:>8} {:>6} {:>10} {:>12} {:>8}\n", to_string(protection),
               "nodes", "messages", "busiest", "peers", "decisions", "CPU ms/node", "seconds");
    std::vector<Cost> base;
    for (const uint32_t nodes : sizes) {
      const std::vector<Cost> costs = run_job(nodes, protection);
      if (base.empty()) base = costs;
      for (size_t phase = 0; phase < costs.size(); ++phase) {
        const Cost& cost = costs[phase];
        fmt::print("{:<16} {:>6} {:>9.1f} {:>8} {:>6.1f} {:>10} {:>12.2f} {:>8.2f}\n", cost.phase,
                   nodes, cost.mean_messages, cost.most_messages, cost.mean_peers, cost.decisions,
                   cost.cpu_ms_per_node, cost.simulated_seconds);
        const std::string excess =
            growth_beyond(base[phase], cost, static_cast<double>(nodes) / sizes.front());
        if (!excess.empty())
          failures += fmt::format("{} on {} nodes: too many {}\n", cost.phase, nodes, excess);
      }
      std::fflush(stdout);
    }
  }
  if (!failures.empty()) throw std::runtime_error(failures);
}

}  // namespace cistern::sim
