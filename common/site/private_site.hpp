// The directory in which `bbctl run` and its own bbd keep everything about one buffer.
#pragma once

#include <unistd.h>

#include <string>

#include "common/base/text.hpp"
#include "common/site/config.hpp"
#include "common/system/posix.hpp"

namespace cistern {

/// The one job of a private site.
inline constexpr BufferId kPrivateJob{1, 0};
inline constexpr const char* kPrivateNode = "local";

/// Stands in for Slurm's record.
struct PrivateJob {
  /// bbd adds its nodes.
  Job job;
  /// As Slurm writes them, if they are those of an allocation and not this machine alone.
  std::string node_list{};
};

inline std::string private_job_file(const std::string& site) { return site + "/job"; }

/// No epilog says that the command is over, so a file does.
inline Status mark_ended(const std::string& site, bool failed = false) {
  if (failed) TRY(replace_file(site + "/failed", {}));
  return replace_file(site + "/ended", {});
}
inline bool has_failed(const std::string& site) {
  return ::access((site + "/failed").c_str(), F_OK) == 0;
}
inline bool has_ended(const std::string& site) {
  return ::access((site + "/ended").c_str(), F_OK) == 0;
}

/// In an allocation, mounts and sockets need a place that has one name, and that no nodes share.
inline std::string member_run_directory(const std::string& site) {
  return "/dev/shm/" + name_of(site) + ".run";
}

inline Config private_config(const std::string& site) {
  Config config;
  config.coordinator = site + "/coordinator.sock";
  config.state_directory = config.run_directory = site;
  config.pools[kDefaultPool].devices = {site + "/device"};
  config.node_name = kPrivateNode;
  config.datasets.device = parent_of(site);  // They stay from one run to the next.
  config.cgroup_root.clear();
  config.s3.uses_environment = true;
  config.drain_wait = 365 * 24h;
  config.epilog_grace = config.keep_held = 0s;
  return config;
}

}  // namespace cistern
