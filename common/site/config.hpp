// The site's settings: bbd.toml. conf/bbd.toml describes each one.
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
  /// libfabric domains, which for tcp are network interfaces. All that work are used.
  std::vector<std::string> interfaces;
  /// What each worker may send.
  std::optional<uint64_t> bytes_per_second;
};

struct ScrubConfig {
  /// What each worker may have read for it, on all nodes together.
  uint64_t bytes_per_second = 20'000'000;
  /// From a worker's start, or the end of a pass, to the next. Zero is never.
  uint32_t interval_seconds = 6 * 3600;
};

struct S3Config {
  /// Users who have no credentials get the machine's.
  bool instance_credentials = false;
  std::string metadata_endpoint = "http://169.254.169.254";
  /// The environment is the user's own, as it is only under `bbctl run`.
  bool uses_environment = false;
  /// The user's, if the coordinator has given it.
  std::string home{};
};

struct PoolConfig {
  std::vector<std::string> devices;
  /// Of all the devices together.
  std::optional<uint64_t> capacity_bytes;
};

struct DatasetConfig {
  /// Empty if the site keeps none.
  std::string device;
  /// By default, half of what they and the free space come to.
  std::optional<uint64_t> capacity_bytes;
};

struct PersistentConfig {
  std::vector<std::string> nodes;
  PoolConfig pool;
  /// For each user.
  std::optional<uint64_t> quota_bytes;
  /// For how long one may go unused. Zero is for ever.
  Duration expiry{};
};

struct ReportConfig {
  bool collect = true;
  /// From a buffer's end.
  Duration keep = 7 * 24h;
  /// Beyond this, those of the oldest jobs that have ended go early.
  uint64_t capacity_bytes = kGiB;
};

/// What a job gets without asking, and the most that it may ask for.
struct JobRules {
  std::optional<uint64_t> default_bytes_per_node;
  std::optional<uint32_t> default_cores;
  std::optional<uint64_t> default_memory_bytes;
  std::optional<uint64_t> max_bytes;
  std::optional<uint64_t> max_bytes_per_node;
  std::optional<uint32_t> max_cores;
  std::optional<uint64_t> max_memory_bytes;
};

struct Config {
  /// "host:port", or a socket's path for the private coordinator of `bbctl run`.
  std::string coordinator;
  /// The same for the one that takes over from it. Empty if there is none.
  std::string standby_coordinator;
  std::string state_directory = "/var/lib/cistern";
  /// Empty if the coordinator's records are in `state_directory`.
  std::string coordinator_directory;
  std::string munge_socket;
  uid_t slurm_user = 0;
  /// How long after a job's end the coordinator stops waiting for epilogs.
  Duration epilog_grace = 120s;
  /// Slurm counts each pool as a GRES.
  bool gres = false;
  /// How long the data of a failed drain is kept. Zero is for ever.
  Duration keep_held = 7 * 24h;
  /// How long a requeued job waits for a node that has its last run's data.
  Duration node_wait = 2min;
  JobRules jobs;
  StagingLimits staging;
  /// For all jobs together.
  StagingLimits site_staging;
  ScrubConfig scrub;
  S3Config s3;
  DatasetConfig datasets;
  PersistentConfig persistent;
  ReportConfig reports;

  std::string node_name;
  /// Empty if the node is one by itself.
  std::string failure_domain;
  std::string run_directory = kDefaultRunDirectory;
  std::map<std::string, PoolConfig> pools{{kDefaultPool, {}}};
  /// Other names of the default pool. These are DataWarp's.
  std::vector<std::string> pool_aliases{"wlm_pool", "sm_pool"};
  /// Epilogs wait for the drain even where Slurm's burst buffer plugin does, and for how long. By
  /// default they do where Slurm switches idle nodes off.
  std::optional<bool> hold_until_drained;
  Duration drain_wait = 1h;
  /// How long a job waits for room that ended jobs take.
  Duration room_wait = 6h;
  /// Where the cgroup file systems are mounted. Empty if workers get no groups.
  std::string cgroup_root = kDefaultCgroupRoot;

  FabricConfig fabric;

  [[nodiscard]] const std::string& records_directory() const {
    return coordinator_directory.empty() ? state_directory : coordinator_directory;
  }
  /// One that this file does not name has no devices.
  [[nodiscard]] PoolConfig pool(const std::string& name) const {
    if (name == kPersistentPool) return persistent.pool;
    return pools.contains(name) ? pools.at(name) : PoolConfig{};
  }
  /// Those that this node has devices for.
  [[nodiscard]] std::map<std::string, PoolConfig> own_pools() const;
};

/// $CISTERN_CONF, or else /etc/cistern/bbd.toml.
std::string default_config_path();

/// "%h" in a directory stands for the node's name.
Result<Config> parse_config(std::string_view text, const std::string& host_name);
Result<Config> load_config(const std::string& path);
/// That of the default path or, where there is no such file, one that sets no rules.
Result<Config> load_config_if_any();

/// This machine's name, up to the first dot.
std::string short_host_name();

}  // namespace cistern
