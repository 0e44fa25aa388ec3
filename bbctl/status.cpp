// bbctl status: buffers as the coordinator last heard of them, at most a second or two ago.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "bbctl/commands.hpp"
#include "bbctl/output/json.hpp"
#include "bbctl/output/tables.hpp"
#include "bbctl/output/words.hpp"
#include "bbctl/site.hpp"
#include "common/base/text.hpp"

namespace cistern::bbctl {
namespace {

uint64_t reserved_on(const NodeStatus& node, const BufferStatus& buffer) {
  return node.holds_data() ? buffer.bytes_per_node : 0;
}

Json with_usage(Json object, const Usage& usage) {
  object.update(Json{{"used_bytes", usage.used_bytes},
                     {"staged_in_bytes", usage.staged_in.bytes},
                     {"staged_in_files", usage.staged_in.files},
                     {"drained_bytes", usage.drained.bytes},
                     {"drained_files", usage.drained.files},
                     {"rma_bytes", usage.fetched_bytes},
                     {"remote_requests", usage.remote_requests},
                     {"metadata_requests", usage.metadata_requests},
                     {"lanes", usage.lanes},
                     {"event_loop_ns", usage.loop_ns},
                     {"sealed_requests", usage.dataset_requests},
                     {"repaired_blocks", usage.repaired_blocks},
                     {"exposed_bytes", usage.exposed_bytes},
                     {"striped_bytes", usage.striped_bytes}});
  return object;
}

Json to_json(const BufferStatus& buffer) {
  Json nodes = Json::array();
  for (const NodeStatus& node : buffer.nodes) {
    const NodeReport& report = node.report;
    nodes.push_back(with_usage(
        {{"name", node.name},
         {"reserved_bytes", reserved_on(node, buffer)},
         {"heir", node.failover_target.empty() ? Json() : Json(node.failover_target)},
         {"worker_pid",
          report.gone || !node.failover_target.empty() ? Json() : Json(report.worker_pid)},
         {"waits_for", report.wait_reason.empty() ? Json() : Json(report.wait_reason)},
         {"worker_cpus", report.worker_cpus}},
        node.usage()));
  }
  const Usage total = buffer.total_usage();
  Json checkpoints = Json::array();
  for (const CheckpointProgress& checkpoint : total.checkpoints) {
    checkpoints.push_back({{"name", checkpoint.name},
                           {"committed", or_null(checkpoint.committed)},
                           {"drained", or_null(checkpoint.drained)}});
  }
  return with_usage({{"job", buffer.id.job},
                     {"restart", buffer.id.restart},
                     {"user", user_of(buffer)},
                     {"state", state_of(buffer)},
                     {"failure", buffer.failure.empty() ? Json() : Json(buffer.failure)},
                     {"kept_until", buffer.expires_at == 0 ? Json() : Json(buffer.expires_at)},
                     {"warnings", buffer.warnings},
                     {"checkpoints", checkpoints},
                     {"nodes", nodes},
                     {"capacity_bytes", buffer.bytes_per_node * buffer.nodes.size()}},
                    total);
}

void print_details(const BufferStatus& buffer) {
  fmt::print("job {}{} of {}: {}\n", buffer.id.job,
             buffer.id.restart == 0 ? "" : fmt::format(" (restart {})", buffer.id.restart),
             user_of(buffer), state_of(buffer));
  constexpr const char* kRow = "  {:<10} {:>10} {}  {}\n";
  fmt::print(kRow, "NODE", "RESERVED", kUsageHeading, "WORKER CPUS");
  for (const NodeStatus& node : buffer.nodes) {
    const std::vector<uint32_t>& cpus = node.report.worker_cpus;
    fmt::print(kRow, node.name, format_size(reserved_on(node, buffer)), usage_columns(node.usage()),
               cpus.empty() ? "any" : fmt::format("{}", fmt::join(cpus, ",")));
  }
  for (const NodeStatus& node : buffer.nodes) {
    if (!node.report.wait_reason.empty() && buffer.phase == Phase::kStarting)
      fmt::print("  {} waits: {}\n", node.name, node.report.wait_reason);
  }
  const auto version = [](std::optional<int64_t> number) {
    return number ? std::to_string(*number) : "none";
  };
  const Usage total = buffer.total_usage();
  for (const CheckpointProgress& checkpoint : total.checkpoints) {
    fmt::print("  checkpoint {}: committed {}, drained {}\n", quote(checkpoint.name),
               version(checkpoint.committed), version(checkpoint.drained));
  }
  if (total.staged_in.files + total.drained.files > 0)
    fmt::print("  files: {} staged in, {} drained\n", total.staged_in.files, total.drained.files);
  if (total.exposed_bytes > 0 && buffer.phase != Phase::kReleased) {
    fmt::print("  {} of protected data has yet to be replicated or rebuilt\n",
               format_size(total.exposed_bytes));
  }
  if (total.repaired_blocks > 0)
    fmt::print("  damaged blocks repaired: {}\n", total.repaired_blocks);
  for (const std::string& warning : buffer.warnings)
    fmt::print("{}", prefixed("  warning: ", warning));
  if (!buffer.failure.empty()) fmt::print("{}", prefixed("  error: ", buffer.failure));
  if (buffer.phase != Phase::kHeld) return;
  const std::string job = std::to_string(buffer.id.job);
  fmt::print("  {}\n",
             buffer.kept ? advice_on_leftovers(job) : advice_on_held_data(job, buffer.expires_at));
}

Result<NamedJob> find_any_job() {
  TRY_LET(site, Site::find());
  return NamedJob{std::move(site)};
}

}  // namespace

Result<int> status(const JobOptions& options) {
  const bool all = options.job.empty();
  TRY_LET(job, all ? find_any_job() : find_job(options.job));
  TRY_LET(buffers,
          job.site.coordinator().ask(ListBuffers{all ? std::nullopt : std::optional(job.id)}));
  if (options.json) {
    Json list = Json::array();
    for (const BufferStatus& buffer : buffers) list.push_back(to_json(buffer));
    print_json({{"buffers", list}});
  } else if (all) {
    print_table(buffers);
  } else {
    for (const BufferStatus& buffer : buffers) print_details(buffer);
  }
  return 0;
}

}  // namespace cistern::bbctl
