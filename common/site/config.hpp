// The site's settings, which the daemons and bbctl read from bbd.toml. conf/bbd.toml describes each
// setting. A limit that is empty does not apply.
#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>

#include "common/async/clock.hpp"
#include "common/base/result.hpp"
#include "common/control/buffer_state.hpp"

namespace cistern {

inline constexpr std::string_view kAnyProvider = "auto";
inline constexpr const char* kDefaultCgroupRoot = "/sys/fs/cgroup";

struct FabricConfig {
  std::string provider{kAnyProvider};
  /// The libfabric domains to use, which for tcp are network interfaces. All that work are used.
  std::vector<std::string> interfaces;
  /// The most that each worker may send.
  std::optional<uint64_t> bytes_per_second;
};

/// A *scrub* is a background pass that reads a worker's data to find and repair damage.
struct ScrubConfig {
  /// The most that one worker's scrub may read, on all nodes together.
  uint64_t bytes_per_second = 20'000'000;
  /// The time from a worker's start, or the end of a pass, to the next pass. 0 turns scrubs off.
  uint32_t interval_seconds = 6 * 3600;
};

struct S3Config {
  /// True if users who have no credentials get those of the cloud instance.
  bool instance_credentials = false;
  std::string metadata_endpoint = "http://169.254.169.254";
  /// True if the worker's environment is the user's own, which is so only under `bbctl run`.
  bool uses_environment = false;
  /// The user's home directory, if the coordinator has given it.
  std::string home{};
};

/// A *pool* is a named set of devices on each node, from which buffers get their space.
struct PoolConfig {
  /// A directory on each device.
  std::vector<std::string> devices;
  /// The capacity of all the devices together.
  std::optional<uint64_t> capacity_bytes;
};

struct DatasetConfig {
  /// The directory in which a node caches datasets. Empty if the site caches none.
  std::string device;
  /// If empty, the capacity is half of the sum of the cached datasets and the device's free space.
  std::optional<uint64_t> capacity_bytes;
};

struct PersistentConfig {
  /// The nodes that run persistent buffers. Empty if the site has none.
  std::vector<std::string> nodes;
  PoolConfig pool;
  /// The most capacity that one user's persistent buffers may have together.
  std::optional<uint64_t> quota_bytes;
  /// How long a persistent buffer may go unused before it is deleted. Zero is for ever.
  Duration expiry{};
};

struct ReportConfig {
  bool collect = true;
  /// How long a job's traces are kept after its buffer has ended.
  Duration keep = 7 * 24h;
  /// Once all traces together exceed this, those of the oldest ended jobs are deleted early.
  uint64_t capacity_bytes = kGiB;
};

/// What a job gets without asking, and the most that it may ask for.
struct JobRules {
  std::optional<uint64_t> default_bytes_per_node;
  std::optional<uint32_t> default_cores;
  std::optional<uint64_t> default_memory_bytes;
  bool default_intercept = false;
  std::optional<uint64_t> max_bytes;
  std::optional<uint64_t> max_bytes_per_node;
  std::optional<uint32_t> max_cores;
  std::optional<uint64_t> max_memory_bytes;
};

/// All of bbd.toml.
struct Config {
  /// The coordinator's "host:port", or a socket's path for the private coordinator of `bbctl run`.
  std::string coordinator;
  /// The address of the standby that takes over from the coordinator. Empty if there is none.
  std::string standby_coordinator;
  std::string state_directory = "/var/lib/cistern";
  /// Where the coordinator keeps its records. Empty if they are in `state_directory`.
  std::string coordinator_directory;
  std::string munge_socket;
  uid_t slurm_user = 0;
  /// How long after a job's end the coordinator stops waiting for epilogs.
  Duration epilog_grace = 120s;
  /// True if Slurm counts each pool's space as a GRES (generic resource).
  bool gres = false;
  /// How long the data of a failed drain is kept. Zero is for ever.
  Duration keep_held = 7 * 24h;
  /// How long a requeued job waits for a node that has its last run's data.
  Duration node_wait = 2min;
  JobRules jobs;
  /// The limits for each job.
  StagingLimits staging;
  /// The limits for all jobs together.
  StagingLimits site_staging;
  ScrubConfig scrub;
  S3Config s3;
  DatasetConfig datasets;
  PersistentConfig persistent;
  ReportConfig reports;

  std::string node_name;
  /// Names the nodes that may fail together with this one. Empty if the node is a domain by itself.
  std::string failure_domain;
  std::string run_directory = kDefaultRunDirectory;
  std::map<std::string, PoolConfig> pools{{kDefaultPool, {}}};
  /// Other names for the default pool. The defaults are DataWarp's.
  std::vector<std::string> pool_aliases{"wlm_pool", "sm_pool"};
  /// True if epilogs wait for the drain even where Slurm's burst buffer plugin does so too. If
  /// empty, they do where Slurm switches idle nodes off.
  std::optional<bool> hold_until_drained;
  /// The longest that an epilog waits for a drain.
  Duration drain_wait = 1h;
  /// How long a job waits for space that the buffers of ended jobs still take.
  Duration room_wait = 6h;
  /// Where the cgroup file systems are mounted. Empty if workers get no cgroups.
  std::string cgroup_root = kDefaultCgroupRoot;

  FabricConfig fabric;

  [[nodiscard]] const std::string& records_directory() const {
    return coordinator_directory.empty() ? state_directory : coordinator_directory;
  }
  /// Returns a pool's settings. A pool that bbd.toml does not name has no devices.
  [[nodiscard]] PoolConfig pool(const std::string& name) const {
    if (name == kPersistentPool) return persistent.pool;
    return pools.contains(name) ? pools.at(name) : PoolConfig{};
  }
  /// Returns the pools that this node has devices for.
  [[nodiscard]] std::map<std::string, PoolConfig> own_pools() const;
};

/// Returns $CISTERN_CONF, or else /etc/cistern/bbd.toml.
std::string default_config_path();

/// Parses and checks the text of bbd.toml. The node's name defaults to `host_name`, and replaces
/// "%h" in the state directory and in devices.
Result<Config> parse_config(std::string_view text, const std::string& host_name);
Result<Config> load_config(const std::string& path);
/// Loads the file at the default path. If there is none, returns the defaults, which set no limits.
Result<Config> load_config_if_any();

/// Returns this machine's name, up to the first dot.
std::string short_host_name();

}  // namespace cistern
