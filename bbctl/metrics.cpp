// bbctl metrics: the whole site's figures, in Prometheus's text format.
#include "bbctl/commands.hpp"
#include "bbctl/site.hpp"

namespace cistern::bbctl {
namespace {

std::string label(std::string_view name, std::string_view value) {
  std::string text = fmt::format("{}=\"", name);
  for (const char c : value) {
    if (c == '\\' || c == '"' || c == '\n') text += '\\';
    text += c == '\n' ? 'n' : c;
  }
  return text + '"';
}

class Gauge {
 public:
  Gauge(std::string_view name, std::string_view help) : name_(name) {
    fmt::print("# HELP cistern_{0} {1}\n# TYPE cistern_{0} gauge\n", name, help);
  }
  void set(uint64_t value, std::string_view labels = {}) const {
    fmt::print("cistern_{}{} {}\n", name_, labels.empty() ? "" : fmt::format("{{{}}}", labels),
               value);
  }

 private:
  std::string_view name_;
};

template <class Figure>
void set_for_pools(const Gauge& gauge, const Summary& summary, Figure figure) {
  for (const NodeStats& node : summary.nodes) {
    for (const PoolStats& pool : node.pools)
      gauge.set(std::invoke(figure, pool),
                label("node", node.name) + "," + label("pool", pool.name));
  }
}

void print_figures(const Summary& summary) {
  const Gauge buffers("buffers", "Unfinished buffers, by state.");
  for (uint8_t phase = 0; const uint32_t count : summary.buffers)
    buffers.set(count, label("state", to_string(Phase{phase++})));
  Gauge("exposed_bytes", "Protected data that has yet to be replicated or rebuilt.")
      .set(summary.exposed_bytes);
  Gauge("repaired_blocks", "Damaged blocks that were repaired, in unfinished buffers.")
      .set(summary.repaired_blocks);
  Gauge("oldest_drain_seconds", "How long ago the job ended whose buffer has drained the longest.")
      .set(summary.oldest_drain_seconds);
  Gauge("draining_bytes", "What the buffers that are draining hold.").set(summary.draining_bytes);
  const Gauge failed("failed_buffers",
                     "Buffers of the last week that have had a failure, by kind.");
  const auto [start, device, lost_node, drain, expiry] = summary.failures;
  for (const auto& [kind, count] : {std::pair("start", start),
                                    {"device", device},
                                    {"node", lost_node},
                                    {"drain", drain},
                                    {"expiry", expiry}})
    failed.set(count, label("kind", kind));
  const Gauge provider("provider", "The libfabric provider of the node's last worker.");
  for (const NodeStats& node : summary.nodes) {
    if (!node.fabric.provider.empty())
      provider.set(1, label("node", node.name) + "," + label("provider", node.fabric.provider));
  }
  const Gauge unused("rdma_unused", "Whether that worker fell back on TCP beside RDMA that is up.");
  for (const NodeStats& node : summary.nodes)
    unused.set(node.fabric.unused_rdma.empty() ? 0 : 1, label("node", node.name));
  const Gauge up("node_up", "Whether the node's bbd has been heard from within a minute.");
  for (const NodeStats& node : summary.nodes) up.set(node.up ? 1 : 0, label("node", node.name));
  set_for_pools({"pool_usable", "Whether the pool's devices on the node can be used."}, summary,
                [](const PoolStats& pool) { return pool.device_failure.empty() ? 1U : 0U; });
  set_for_pools({"capacity_bytes", "What may be reserved."}, summary, &PoolStats::capacity_bytes);
  set_for_pools({"reserved_bytes", "What is reserved."}, summary, &PoolStats::reserved_bytes);
  set_for_pools({"used_bytes", "What buffers hold."}, summary, &PoolStats::used_bytes);
  set_for_pools({"undrained_bytes", "What the buffers of ended jobs hold."}, summary,
                &PoolStats::undrained_bytes);
}

}  // namespace

/// A coordinator that is down is a figure too, and not a failure.
Result<int> metrics(const JobOptions& /*options*/) {
  TRY_LET(site, Site::find());
  const auto summary = site.coordinator().ask(GetSummary{}, kLongPoll);
  Gauge("coordinator_up", "Whether the coordinator answers.").set(summary ? 1 : 0);
  if (summary) print_figures(*summary);
  return 0;
}

}  // namespace cistern::bbctl
