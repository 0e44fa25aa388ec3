// bbctl bench: how fast a job's nodes write and read their devices, their buffer, and each other.
#include <algorithm>
#include <map>

#include "bbctl/bench/probes.hpp"
#include "bbctl/commands.hpp"
#include "bbctl/meter.hpp"
#include "bbctl/output/json.hpp"
#include "bbctl/output/words.hpp"
#include "bbctl/site.hpp"
#include "common/site/private_site.hpp"

namespace cistern::bbctl {
namespace bench {
namespace {

constexpr uint64_t kDefaultBytes = kGiB;
/// By default a node writes at most a sixth of its free space, which leaves room for the most
/// replicas that a buffer can have.
constexpr uint64_t kDefaultShares = 6;

struct Column {
  Step step;
  const char* heading;
  const char* key;
  const char* doing;
};

constexpr auto kColumns = std::to_array<Column>({
    {Step::kDeviceWrite, "DEVICE-WRITE", "device_write_bytes_per_second", "write the device"},
    {Step::kDeviceRead, "DEVICE-READ", "device_read_bytes_per_second", "read the device"},
    {Step::kWrite, "WRITE", "write_bytes_per_second", "write the buffer"},
    {Step::kRead, "READ", "read_bytes_per_second", "read the buffer"},
    {Step::kRemoteRead, "REMOTE-READ", "remote_read_bytes_per_second", "read another node's file"},
    {Step::kRemoteLatency, "REMOTE-4K", "remote_page_seconds", "read another node's file"},
});

/// Returns the columns that can be measured, in the order of their steps.
std::vector<Column> measurable_columns(bool has_devices, bool has_neighbours) {
  std::vector<Column> columns;
  for (const Column& column : kColumns) {
    const bool on_device = column.step == Step::kDeviceWrite || column.step == Step::kDeviceRead;
    const bool remote = column.step == Step::kRemoteRead || column.step == Step::kRemoteLatency;
    if ((has_devices || !on_device) && (has_neighbours || !remote)) columns.push_back(column);
  }
  std::ranges::sort(columns, {}, &Column::step);
  return columns;
}

struct Measurement {
  std::vector<std::string> nodes;
  uint64_t bytes_per_node = 0;
  /// True if the buffer was read from the devices, and not from the workers' page cache.
  bool cold = false;
  /// Each node's time, for the steps that could be taken.
  std::map<Step, std::vector<double>> seconds{};

  /// Returns a node's speed in bytes a second or, for the latency, its time in seconds.
  [[nodiscard]] std::optional<double> of_node(Step step, size_t node) const {
    if (!seconds.contains(step)) return std::nullopt;
    const double time = seconds.at(step)[node];
    return step == Step::kRemoteLatency ? time : static_cast<double>(bytes_per_node) / time;
  }

  /// Returns the figure for all nodes together. It goes by the slowest, for which a job would wait.
  [[nodiscard]] std::optional<double> of_all(Step step) const {
    if (!seconds.contains(step)) return std::nullopt;
    const double time = std::ranges::max(seconds.at(step));
    return step == Step::kRemoteLatency ? time
                                        : static_cast<double>(bytes_per_node * nodes.size()) / time;
  }

  [[nodiscard]] std::optional<std::string> neighbour(size_t node) const {
    if (nodes.size() == 1) return std::nullopt;
    return nodes[neighbour_of(node, nodes.size())];
  }
};

/// Returns --size in whole transfers, or 0 if it was not given.
Result<uint64_t> wanted_bytes(const std::optional<std::string>& size) {
  if (!size) return uint64_t{0};
  const auto bytes = parse_size(*size);
  if (!bytes) return bytes.error().within("--size");
  if (*bytes < kTransferBytes) return fail(EINVAL, "--size must be 1MiB or more");
  return *bytes / kTransferBytes * kTransferBytes;
}

Result<std::vector<std::string>> nodes_of_own_buffer() {
  const Error none =
      fail(ENOENT,
           "there is no buffer here to measure; run this in a job that has one, or as "
           "'bbctl run --device DIR -- bbctl bench'");
  const auto job = environment_variable(kPrivateSiteVariable).empty()
                       ? parse_count(environment_variable("SLURM_JOB_ID"))
                       : Result(kPrivateJob.job);
  if (!job) return none;
  TRY_LET(site, Site::find());
  const auto buffers = site.coordinator().ask(ListBuffers{*job});
  if (!buffers) return buffers.code() == ENOENT ? none : buffers.error();
  if (buffers->empty() || buffers->back().phase != Phase::kRunning) return none;
  std::vector<std::string> nodes;
  for (const NodeStatus& node : buffers->back().nodes) {
    if (node.failover_target.empty()) nodes.push_back(node.name);
  }
  return nodes;
}

Result<uint64_t> choose_bytes(Probes& probes, uint64_t wanted) {
  TRY_LET(free_bytes, probes.run_step({Step::kFreeBytes}));
  const uint64_t share = static_cast<uint64_t>(std::ranges::min(free_bytes)) / free_bytes.size();
  const uint64_t bytes = wanted != 0 ? wanted
                                     : std::clamp(share / kDefaultShares / kTransferBytes,
                                                  uint64_t{1}, kDefaultBytes / kTransferBytes) *
                                           kTransferBytes;
  if (bytes <= share) return bytes;
  return fail(ENOSPC, "each node would write {}, and the buffer has {} free for each; {}",
              format_size(bytes), format_size(share),
              wanted != 0 ? "lower --size, or ask for more capacity" : "ask for more capacity");
}

Result<Measurement> measure(const std::vector<std::string>& nodes, uint64_t wanted,
                            const std::vector<std::string>& devices) {
  Probes probes(nodes);
  TRY(probes.start(devices));
  TRY_LET(bytes, choose_bytes(probes, wanted));
  TRY_LET(directory_counts, probes.run_step({Step::kCountDirectories}));
  Measurement measurement{nodes, bytes, std::ranges::min(directory_counts) > 0};
  const std::vector<Column> columns =
      measurable_columns(measurement.cold || !devices.empty(), nodes.size() > 1);
  Meter meter("measuring", bytes * (columns.size() - (nodes.size() > 1 ? 1 : 0)));
  for (const Column& column : columns) {
    auto seconds = probes.run_step({column.step, bytes});
    if (!seconds) return seconds.error().within(fmt::format("cannot {}", column.doing));
    measurement.seconds[column.step] = std::move(*seconds);
    if (column.step != Step::kRemoteLatency) meter.advance(bytes);
  }
  return measurement;
}

Json as_json(const Measurement& measurement) {
  Json all{{"bytes_per_node", measurement.bytes_per_node},
           {"cold", measurement.cold},
           {"nodes", Json::array()}};
  for (size_t node = 0; node < measurement.nodes.size(); ++node) {
    Json one{{"name", measurement.nodes[node]},
             {"remote_node", or_null(measurement.neighbour(node))}};
    for (const Column& column : kColumns)
      one[column.key] = or_null(measurement.of_node(column.step, node));
    all["nodes"].push_back(one);
  }
  for (const Column& column : kColumns) all[column.key] = or_null(measurement.of_all(column.step));
  return all;
}

std::string cell(Step step, std::optional<double> figure) {
  if (!figure) return "-";
  return step == Step::kRemoteLatency ? fmt::format("{:.0f} us", *figure * 1e6)
                                      : fmt::format("{:.0f} MB/s", *figure / 1e6);
}

void print_plain(const Measurement& measurement) {
  const size_t count = measurement.nodes.size();
  const auto row = [](std::string_view name, const auto& text_in, std::string_view from) {
    fmt::print("{:<10}", name);
    for (const Column& column : kColumns) fmt::print(" {:>12}", text_in(column));
    fmt::print("  {}\n", from);
  };
  fmt::print("{} on {}\n", format_size(measurement.bytes_per_node),
             count == 1 ? "one node" : fmt::format("each of {} nodes at once", count));
  row("NODE", [](const Column& column) { return column.heading; }, "FROM");
  for (size_t node = 0; node < count; ++node) {
    const auto text_in = [&](const Column& column) {
      return cell(column.step, measurement.of_node(column.step, node));
    };
    row(measurement.nodes[node], text_in, measurement.neighbour(node).value_or("-"));
  }
  const auto total_in = [&](const Column& column) {
    return cell(column.step, measurement.of_all(column.step));
  };
  if (count > 1) row("all", total_in, "-");
}

}  // namespace
}  // namespace bench

Result<int> run_bench(const BenchOptions& options) {
  TRY_LET(wanted, bench::wanted_bytes(options.size));
  if (std::ranges::count(options.devices, "") > 0)
    return fail(EINVAL, "--device needs a directory");
  TRY_LET(nodes, bench::nodes_of_own_buffer());
  // Of the tasks of a step that share a buffer, the first measures for all.
  const auto task = parse_count(environment_variable("SLURM_PROCID"));
  if (nodes.front() != kPrivateNode && task && *task != 0) return 0;
  TRY_LET(measurement, bench::measure(nodes, wanted, options.devices));
  if (!measurement.cold) {
    print_note(fmt::format("only root can enter the site's devices, so READ may come from memory{}",
                           options.devices.empty()
                               ? "; to measure them, name a directory of yours there with --device"
                               : ""));
  }
  if (options.json) {
    print_json(bench::as_json(measurement));
  } else {
    bench::print_plain(measurement);
  }
  return 0;
}

}  // namespace cistern::bbctl
