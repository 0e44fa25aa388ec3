// The doctor's look at a compute node.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bbctl/doctor.hpp"
#include "common/control/client.hpp"
#include "common/process.hpp"
#include "common/text.hpp"

namespace cistern::bbctl {
namespace {

Status probe_device(const std::string& device) {
  struct stat found{};
  if (::stat(device.c_str(), &found) != 0)
    return fail(errno).within("mount the device, and make this directory on it");
  if (!S_ISDIR(found.st_mode) || found.st_uid != 0 || (found.st_mode & (S_IWGRP | S_IWOTH)) != 0)
    return fail(EPERM, "it must be a directory that only root can write; use chown and chmod");
  if (::geteuid() != 0) return kDone;
  TRY_LET(file, open_file(device, O_TMPFILE | O_RDWR, 0600));
  const Bytes block(64 * kKiB);
  TRY(write_at(file.get(), 0, block));
  if (::fsync(file.get()) != 0) return fail_errno("it cannot be synced");
  if (::fallocate(file.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, std::ssize(block)) !=
      0)
    return fail(ENOTSUP, "its file system cannot punch holes; use XFS or ext4");
  return kDone;
}

bool can_limit_memory(const std::string& root) {
  const auto controllers = read_file(root + "/cgroup.controllers", kMiB);
  return (controllers && controllers->find("memory") != std::string::npos) ||
         ::access((root + "/memory/memory.limit_in_bytes").c_str(), F_OK) == 0;
}

}  // namespace

void examine_node(const Config& config, Findings& findings) {
  const Client bbd("bbd", join_path(config.run_directory, kNodeSocketName));
  const auto answer = bbd.ask(EndJob{}, kLongPoll);  // There is no job 0.
  findings.require(answer.code() != ENOTCONN, "bbd", "it does not answer here; start bbd.service");
  for (const auto& [name, pool] : config.own_pools()) {
    for (const std::string& device : pool.devices)
      findings.require(probe_device(device), "device " + device);
  }
  if (const std::string& device = config.datasets.device; !device.empty())
    findings.require(probe_device(device), "device " + device);
  findings.require(status_of(open_file("/dev/fuse", O_RDWR)), "FUSE");
  const auto rails = output_of({sibling_program("bb-worker"), "--probe"});
  findings.require(status_of(rails), "provider " + (rails ? *rails : config.fabric.provider));
  findings.recommend(!config.cgroup_root.empty() && can_limit_memory(config.cgroup_root), "cgroups",
                     "there is no memory controller under cgroup_root, so memory= bounds only how "
                     "many files a worker takes");
}

}  // namespace cistern::bbctl
