#include "bbd/node/cgroup.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "common/base/text.hpp"
#include "common/system/posix.hpp"

namespace cistern::node {
namespace {

bool has(const std::string& root, std::string_view file) {
  return !root.empty() && ::access(join_path(root, file).c_str(), F_OK) == 0;
}

Status set(const std::string& group, std::string_view setting, const std::string& value) {
  const std::string path = join_path(group, setting);
  TRY_LET(file, open_file(path, O_WRONLY | O_CREAT | O_TRUNC, 0644));
  if (::write(file.get(), value.data(), value.size()) >= 0) return kDone;
  return fail(errno).within(fmt::format("cannot write {} to {}", value, quote(path)));
}

}  // namespace

Cgroup::Cgroup(const std::string& root, BufferId id) : unified_(has(root, "cgroup.controllers")) {
  const std::string name = "cistern-" + to_string(id);
  if (unified_) memory_ = cpu_ = join_path(root, name);
  if (has(root, "memory/memory.limit_in_bytes")) memory_ = join_path(root, "memory/" + name);
  if (has(root, "cpu/cpu.shares")) cpu_ = join_path(root, "cpu/" + name);
}

Status Cgroup::confine(pid_t process, std::optional<uint64_t> memory_bytes) const {
  for (const std::string& group : {memory_, cpu_}) {
    if (group.empty()) continue;
    TRY(make_directories(group));
    TRY(set(group, "cgroup.procs", std::to_string(process)));
  }
  if (memory_.empty()) {
    return memory_bytes ? fail(ENOTSUP, "no memory cgroup enforces memory=") : Status(kDone);
  }
  if (!unified_) {
    return set(memory_, "memory.limit_in_bytes",
               memory_bytes ? std::to_string(*memory_bytes) : "-1");
  }
  TRY(set(parent_of(memory_), "cgroup.subtree_control", "+memory"));
  return set(memory_, "memory.max", memory_bytes ? std::to_string(*memory_bytes) : "max");
}

Status Cgroup::lower_priority() const {
  if (cpu_.empty()) return kDone;
  if (!unified_) return set(cpu_, "cpu.shares", "102");
  TRY(set(parent_of(cpu_), "cgroup.subtree_control", "+cpu"));
  return set(cpu_, "cpu.weight", "10");
}

void Cgroup::remove() const {
  for (const std::string& group : {memory_, cpu_}) ::rmdir(group.c_str());
}

}  // namespace cistern::node
