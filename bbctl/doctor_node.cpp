// The checks of `bbctl doctor` on the compute node that it runs on.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bbctl/doctor.hpp"
#include "common/base/text.hpp"
#include "common/control/client.hpp"
#include "common/system/device_probe.hpp"

namespace cistern::bbctl {
namespace {

Status examine_device(const std::string& device) {
  struct stat found{};
  if (::stat(device.c_str(), &found) != 0)
    return fail(errno).within("mount the device, and make this directory on it");
  if (!S_ISDIR(found.st_mode) || found.st_uid != 0 || (found.st_mode & (S_IWGRP | S_IWOTH)) != 0)
    return fail(EPERM, "it must be a directory that only root can write; use chown and chmod");
  return ::geteuid() == 0 ? probe_device(device) : kDone;
}

bool can_limit_memory(const std::string& root) {
  const auto controllers = read_file(root + "/cgroup.controllers", kMiB);
  return (controllers && controllers->find("memory") != std::string::npos) ||
         ::access((root + "/memory/memory.limit_in_bytes").c_str(), F_OK) == 0;
}

}  // namespace

void examine_node(const Config& config, Findings& findings) {
  const Client bbd("bbd", join_path(config.run_directory, kNodeSocketName));
  const auto examined = bbd.ask(ExamineNode{config.fabric.provider, config.fabric.interfaces});
  findings.require(examined.code() != ENOTCONN, "bbd",
                   "it does not answer here; start bbd.service");
  for (const auto& [name, pool] : config.own_pools()) {
    for (const std::string& device : pool.devices)
      findings.require(examine_device(device), "device " + device);
  }
  if (const std::string& device = config.datasets.device; !device.empty())
    findings.require(examine_device(device), "device " + device);
  findings.require(status_of(open_file("/dev/fuse", O_RDWR)), "FUSE");
  if (examined.code() != ENOTCONN) {
    findings.require(status_of(examined),
                     "provider " + (examined ? examined->rails : config.fabric.provider));
  }
  if (examined && !examined->unused_rdma.empty())
    findings.require(false, "RDMA", examined->unused_rdma);
  findings.recommend(!config.cgroup_root.empty() && can_limit_memory(config.cgroup_root), "cgroups",
                     "there is no memory controller under cgroup_root, so memory= bounds only how "
                     "many files a worker takes");
}

}  // namespace cistern::bbctl
