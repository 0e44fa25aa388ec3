// bbctl persistent: create, destroy and list.
#include <fmt/ranges.h>

#include "bbctl/commands.hpp"
#include "bbctl/output/json.hpp"
#include "bbctl/output/words.hpp"
#include "bbctl/site.hpp"
#include "common/base/text.hpp"
#include "common/control/volume_protocol.hpp"
#include "common/plan/volumes.hpp"
#include "common/system/account.hpp"

namespace cistern::bbctl {
namespace {

/// Returns a buffer's warnings, and the failure of each of its nodes that has one.
std::vector<std::string> warnings_of(const BufferStatus& buffer) {
  std::vector<std::string> warnings = buffer.warnings;
  for (const NodeStatus& node : buffer.nodes) {
    if (node.failover_target.empty() && !node.report.failure.empty())
      warnings.push_back(fmt::format("node {}: {}", node.name, node.report.failure));
  }
  return warnings;
}

Json to_json(const PersistentStatus& status) {
  std::vector<std::string> nodes;
  for (const NodeStatus& node : status.buffer.nodes) {
    if (node.failover_target.empty()) nodes.push_back(node.name);
  }
  const Usage usage = status.buffer.total_usage();
  return {{"name", status.name},
          {"user", user_of(status.buffer)},
          {"group", status.group.empty() ? Json() : Json(status.group)},
          {"state", state_of(status.buffer)},
          {"capacity_bytes", status.capacity_bytes},
          {"used_bytes", usage.used_bytes},
          {"exposed_bytes", usage.exposed_bytes},
          {"protection", to_string(status.protection)},
          {"nodes", nodes},
          {"jobs", status.jobs},
          {"expires", status.expires == 0 ? Json() : Json(status.expires)},
          {"warnings", warnings_of(status.buffer)}};
}

void print_persistent(std::span<const PersistentStatus> buffers) {
  constexpr const char* kRow = "{:<16} {:<10} {:<10} {:>10} {:>10} {:<10} {:<16} {}\n";
  fmt::print(kRow, "NAME", "USER", "GROUP", "CAPACITY", "USED", "PROTECTION", "EXPIRES", "JOBS");
  for (const PersistentStatus& status : buffers) {
    fmt::print(kRow, status.name, user_of(status.buffer),
               status.group.empty() ? "-" : printable(status.group),
               format_size(status.capacity_bytes),
               format_size(status.buffer.total_usage().used_bytes), to_string(status.protection),
               status.expires == 0 ? "-" : format_time(status.expires),
               status.jobs.empty() ? "-" : fmt::format("{}", fmt::join(status.jobs, ",")));
    for (const std::string& warning : warnings_of(status.buffer))
      fmt::print("{}", prefixed("  warning: ", warning));
  }
}

}  // namespace

Result<int> create_persistent(const PersistentOptions& options) {
  std::vector<Setting> settings{
      {"protection", options.protection}, {"losses", options.losses}, {"group", options.group}};
  std::erase_if(settings, [](const Setting& setting) { return setting.value.empty(); });
  settings.insert(settings.end(), {{"name", options.name}, {"capacity", options.capacity}});
  TRY_LET(spec, read_creation(settings));
  TRY_LET(site, Site::find());
  TRY_LET(id, site.coordinator().ask(CreatePersistent{spec}));
  TRY(site.coordinator().ask_until_true(AwaitPersistent{id}));
  return 0;
}

Result<int> destroy_persistent(const PersistentOptions& options) {
  DestroyPersistent request{options.name};
  if (!options.user.empty()) {
    const auto number = parse_count(options.user);
    TRY_LET(account, number ? Account{*number} : find_account(options.user));
    request.owner = account.uid;
  }
  TRY_LET(site, Site::find());
  TRY(site.coordinator().ask(request));
  return 0;
}

Result<int> list_persistent(const PersistentOptions& options) {
  TRY_LET(site, Site::find());
  TRY_LET(buffers, site.coordinator().ask(ListPersistent{}));
  if (options.json) {
    Json list = Json::array();
    for (const PersistentStatus& status : buffers) list.push_back(to_json(status));
    print_json({{"persistent", list}});
  } else if (buffers.empty()) {
    fmt::print("no persistent buffers\n");
  } else {
    print_persistent(buffers);
  }
  return 0;
}

}  // namespace cistern::bbctl
