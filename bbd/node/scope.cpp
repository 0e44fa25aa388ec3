#include "bbd/node/scope.hpp"

#include "common/base/units.hpp"
#include "common/system/posix.hpp"
#include "common/system/process.hpp"

namespace cistern::node {
namespace {

/// Calls a method of org.freedesktop.systemd1(5), with its signature and arguments as busctl takes
/// them.
Status call_systemd(const std::vector<std::string>& call) {
  std::vector<std::string> command{"busctl",
                                   "--timeout=5",
                                   "call",
                                   "org.freedesktop.systemd1",
                                   "/org/freedesktop/systemd1",
                                   "org.freedesktop.systemd1.Manager"};
  command.insert(command.end(), call.begin(), call.end());
  const auto output = output_of(command);
  return output ? Status(kDone) : output.error().within("systemd gives its worker no scope");
}

}  // namespace

/// The unit of a worker that has died may linger, so the name includes the process id.
Scope::Scope(BufferId id, pid_t process)
    : unit_(fmt::format("cistern-{}-{}.scope", to_string(id), process)), process_(process) {}

Status Scope::confine(std::optional<uint64_t> memory_bytes) const {
  const uint64_t limit = memory_bytes.value_or(UINT64_MAX);
  TRY_LET(groups, read_file(fmt::format("/proc/{}/cgroup", process_), kMiB));
  if (groups.find(unit_) != std::string::npos) return set("MemoryMax", limit);
  return call_systemd({"StartTransientUnit", "ssa(sv)a(sa(sv))", unit_, "fail", "3",  //
                       "PIDs", "au", "1", std::to_string(process_),                   //
                       "MemoryMax", "t", std::to_string(limit),                       //
                       "CollectMode", "s", "inactive-or-failed", "0"});
}

Status Scope::lower_priority() const { return set("CPUWeight", 10); }

Status Scope::set(const std::string& property, uint64_t value) const {
  return call_systemd(
      {"SetUnitProperties", "sba(sv)", unit_, "true", "1", property, "t", std::to_string(value)});
}

}  // namespace cistern::node
