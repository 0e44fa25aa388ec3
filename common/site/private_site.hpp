// A *private site* is how `bbctl run` gives a command a buffer without the cluster's daemons. It
// starts its own bbd, which is the coordinator too. The two keep everything about that one buffer
// in one directory, whose layout is defined here. Each `site` parameter is that directory.
#pragma once

#include <unistd.h>

#include <string>

#include "common/base/text.hpp"
#include "common/site/config.hpp"
#include "common/system/posix.hpp"

namespace cistern {

/// The id of a private site's one job.
inline constexpr BufferId kPrivateJob{1, 0};
/// The node's name if the site is this machine alone.
inline constexpr const char* kPrivateNode = "local";

/// The record that `bbctl run` writes for its bbd, in place of what Slurm would know of the job.
struct PrivateJob {
  /// The job without its nodes, which bbd adds.
  Job job;
  /// The allocation's nodes, as Slurm writes a list of them. Empty if the site is this machine
  /// alone.
  std::string node_list{};
};

inline std::string private_job_file(const std::string& site) { return site + "/job"; }

/// Leaves marker files to say that the command is over, and whether it failed. A private site has
/// no epilog to say so.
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

/// Returns where the nodes of an allocation put their mounts and sockets. It has the same path on
/// every node, but is not shared between them.
inline std::string member_run_directory(const std::string& site) {
  return "/dev/shm/" + name_of(site) + ".run";
}

/// Returns the settings that a private site has in place of bbd.toml.
inline Config private_config(const std::string& site) {
  Config config;
  config.coordinator = site + "/coordinator.sock";
  config.state_directory = config.run_directory = site;
  config.pools[kDefaultPool].devices = {site + "/device"};
  config.node_name = kPrivateNode;
  config.datasets.device = parent_of(site);  // Datasets stay from one run to the next.
  config.cgroup_root.clear();
  config.s3.uses_environment = true;
  config.drain_wait = 365 * 24h;
  config.epilog_grace = config.keep_held = 0s;
  return config;
}

}  // namespace cistern
