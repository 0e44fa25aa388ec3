#include "common/site/config.hpp"

#include <toml++/toml.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <functional>
#include <map>
#include <set>

#include "common/base/text.hpp"
#include "common/system/account.hpp"
#include "common/system/posix.hpp"

namespace cistern {
namespace {

constexpr int kDefaultPort = 6821;

using Setter = std::function<Status(const toml::node&)>;
using Setters = std::map<std::string, Setter>;

/// A setting written as a string, which `parse` turns into the value.
template <class T, class Parse>
Setter parsed(T& target, Parse parse) {
  return [&target, parse](const toml::node& node) -> Status {
    const auto text = node.value_exact<std::string>();
    if (!text || text->empty()) return fail(EINVAL, "it needs a value in double quotes");
    TRY_LET(value, parse(*text));
    target = value;
    return kDone;
  };
}

Setter seconds(Duration& target) {
  return [&target](const toml::node& node) -> Status {
    const auto count = node.value_exact<int64_t>();
    if (!count || *count < 0 || *count > INT_MAX) return fail(EINVAL, "it needs whole seconds");
    target = std::chrono::seconds(*count);
    return kDone;
  };
}

template <class Count>
Setter count(Count& target, int least = 0) {
  return [&target, least](const toml::node& node) -> Status {
    const auto number = node.value_exact<int64_t>();
    if (!number || *number < 0 || *number > INT_MAX) return fail(EINVAL, "it needs a whole number");
    if (*number < least) return fail(EINVAL, "it must be {} or more", least);
    target = static_cast<uint32_t>(*number);
    return kDone;
  };
}

template <class Flag>
Setter flag(Flag& target) {
  return [&target](const toml::node& node) -> Status {
    if (!node.is_boolean()) return fail(EINVAL, "it needs true or false, without quotes");
    target = node.value_or(false);
    return kDone;
  };
}

Result<std::string> any_text(const std::string& text) { return text; }

Result<std::string> absolute_path(const std::string& text) {
  if (!text.starts_with('/')) return fail(EINVAL, "{} must be an absolute path", quote(text));
  return text;
}

Result<std::string> path_or_none(const std::string& text) {
  return text == "none" ? text : absolute_path(text);
}

Result<uint64_t> capacity(const std::string& text) {
  TRY_LET(bytes, parse_size(text));
  if (bytes < kMiB) return fail(EINVAL, "{} is too small; give 1MiB or more", quote(text));
  return bytes;
}

Result<uint64_t> any_rate(const std::string& text) {
  if (!text.ends_with("/s")) return fail(EINVAL, "{} is not a rate, such as 2GB/s", quote(text));
  TRY_LET(bytes, parse_size(text.substr(0, text.size() - 2)));
  if (bytes == 0) return fail(EINVAL, "{} would never get done; give a rate above 0", quote(text));
  return bytes;
}

/// Reads a rate of at least 10 MB/s. At less, a worker's calls would be throttled until they timed
/// out.
Result<uint64_t> rate(const std::string& text) {
  TRY_LET(bytes, any_rate(text));
  if (bytes < 10'000'000) return fail(EINVAL, "{} is too slow; give 10MB/s or more", quote(text));
  return bytes;
}

/// A setting written as one string, or as a list of strings.
template <class Parse>
Setter texts(std::vector<std::string>& target, Parse parse) {
  return [&target, parse](const toml::node& node) -> Status {
    target.clear();
    const toml::array* list = node.as_array();
    if (list == nullptr) return parsed(target.emplace_back(), parse)(node);
    for (const toml::node& item : *list) TRY(parsed(target.emplace_back(), parse)(item));
    return kDone;
  };
}

Status check_apart(std::span<const std::string> devices) {
  for (auto next = devices.begin(); next != devices.end(); ++next) {
    const auto overlaps = [&](const std::string& other) {
      return is_within(other, *next) || is_within(*next, other);
    };
    if (std::any_of(devices.begin(), next, overlaps)) {
      return fail(EINVAL, "{} overlaps another in the list; name each device once", quote(*next));
    }
  }
  return kDone;
}

Setter directories(std::vector<std::string>& target) {
  return [&target](const toml::node& node) -> Status {
    TRY(texts(target, absolute_path)(node));
    if (target.empty()) return fail(EINVAL, "the list is empty; name a directory");
    return check_apart(target);
  };
}

Result<std::string> host_and_port(const std::string& text) {
  const size_t colon = text.rfind(':');
  if (colon == std::string::npos) return fmt::format("{}:{}", text, kDefaultPort);
  const auto port = parse_count(text.substr(colon + 1));
  if (!port || *port == 0 || *port > UINT16_MAX) {
    return fail(EINVAL, "{} must be a host, or host:port", quote(text));
  }
  return text;
}

Result<std::string> http_address(const std::string& text) {
  if (!text.starts_with("http://")) return fail(EINVAL, "{} must start with http://", quote(text));
  return text.substr(0, text.find_last_not_of('/') + 1);
}

Result<uid_t> user_id(const std::string& name) {
  TRY_LET(account, find_account(name));
  return account.uid;
}

Status apply_setting(const std::string& key, const toml::node& node, const Setters& setters) {
  const std::string line = fmt::format("line {}", node.source().begin.line);
  const auto setter = setters.find(key);
  if (setter == setters.end()) {
    std::vector<std::string_view> keys;
    for (const auto& known : setters) keys.push_back(known.first);
    return fail(EINVAL, "{}: unknown setting {}; {}", line, quote(key), suggest(key, keys));
  }
  if (const Status set = setter->second(node); !set) return set.error().within(key).within(line);
  return kDone;
}

Status apply_table(const std::string& prefix, const toml::table& table, const Setters& setters) {
  for (const auto& [key, node] : table) {
    const std::string name = prefix + std::string(key.str());
    TRY(node.is_table() ? apply_table(name + ".", *node.as_table(), setters)
                        : apply_setting(name, node, setters));
  }
  return kDone;
}

Setters setters_of(Config& config) {
  JobRules& jobs = config.jobs;
  PoolConfig& pool = config.pools[kDefaultPool];
  return {
      {"site.coordinator", parsed(config.coordinator, host_and_port)},
      {"site.standby_coordinator", parsed(config.standby_coordinator, host_and_port)},
      {"site.coordinator_directory", parsed(config.coordinator_directory, absolute_path)},
      {"site.state_directory", parsed(config.state_directory, absolute_path)},
      {"site.munge_socket", parsed(config.munge_socket, absolute_path)},
      {"site.slurm_user", parsed(config.slurm_user, user_id)},
      {"site.epilog_grace_seconds", seconds(config.epilog_grace)},
      {"site.gres", flag(config.gres)},
      {"site.keep_held_seconds", seconds(config.keep_held)},
      {"site.node_wait_seconds", seconds(config.node_wait)},
      {"jobs.default_capacity_per_node", parsed(jobs.default_bytes_per_node, capacity)},
      {"jobs.default_cores", count(jobs.default_cores)},
      {"jobs.default_intercept", flag(jobs.default_intercept)},
      {"jobs.default_memory", parsed(jobs.default_memory_bytes, parse_size)},
      {"jobs.max_capacity", parsed(jobs.max_bytes, capacity)},
      {"jobs.max_capacity_per_node", parsed(jobs.max_bytes_per_node, capacity)},
      {"jobs.max_cores", count(jobs.max_cores)},
      {"jobs.max_memory", parsed(jobs.max_memory_bytes, parse_size)},
      {"staging.max_rate", parsed(config.staging.bytes_per_second, rate)},
      {"staging.max_streams", count(config.staging.streams, 1)},
      {"staging.site_max_rate", parsed(config.site_staging.bytes_per_second, rate)},
      {"staging.site_max_streams", count(config.site_staging.streams, 1)},
      {"scrub.rate", parsed(config.scrub.bytes_per_second, any_rate)},
      {"scrub.interval_seconds", count(config.scrub.interval_seconds)},
      {"s3.instance_credentials", flag(config.s3.instance_credentials)},
      {"s3.metadata_endpoint", parsed(config.s3.metadata_endpoint, http_address)},
      {"datasets.device", parsed(config.datasets.device, absolute_path)},
      {"datasets.capacity", parsed(config.datasets.capacity_bytes, capacity)},
      {"persistent.nodes", texts(config.persistent.nodes, any_text)},
      {"persistent.device", directories(config.persistent.pool.devices)},
      {"persistent.capacity", parsed(config.persistent.pool.capacity_bytes, capacity)},
      {"persistent.quota_per_user", parsed(config.persistent.quota_bytes, capacity)},
      {"persistent.expiry_seconds", seconds(config.persistent.expiry)},
      {"reports.collect", flag(config.reports.collect)},
      {"reports.keep_seconds", seconds(config.reports.keep)},
      {"reports.capacity", parsed(config.reports.capacity_bytes, capacity)},
      {"node.name", parsed(config.node_name, any_text)},
      {"node.failure_domain", parsed(config.failure_domain, any_text)},
      {"node.run_directory", parsed(config.run_directory, absolute_path)},
      {"node.device", directories(pool.devices)},
      {"node.capacity", parsed(pool.capacity_bytes, capacity)},
      {"node.pool_aliases", texts(config.pool_aliases, any_text)},
      {"node.hold_until_drained", flag(config.hold_until_drained)},
      {"node.drain_wait_seconds", seconds(config.drain_wait)},
      {"node.room_wait_seconds", seconds(config.room_wait)},
      {"node.cgroup_root", parsed(config.cgroup_root, path_or_none)},
      {"fabric.provider", parsed(config.fabric.provider, any_text)},
      {"fabric.interface", texts(config.fabric.interfaces, any_text)},
      {"fabric.max_rate", parsed(config.fabric.bytes_per_second, rate)},
  };
}

/// Adds the setters for each [pool.NAME] table of the document.
Status add_pool_setters(const toml::table& document, Config& config, Setters& setters) {
  const toml::table* pools = document["pool"].as_table();
  if (pools == nullptr) return kDone;
  for (const auto& [key, node] : *pools) {
    const std::string name(key.str());
    if (!node.is_table() || name.empty() || name == kDefaultPool || name == kPersistentPool ||
        name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") != std::string::npos) {
      return fail(EINVAL,
                  "line {}: a pool starts with [pool.NAME], and its name has a-z, 0-9 and _; the "
                  "default one is under [node], and another under [persistent]",
                  node.source().begin.line);
    }
    setters["pool." + name + ".device"] = directories(config.pools[name].devices);
    setters["pool." + name + ".capacity"] = parsed(config.pools[name].capacity_bytes, capacity);
  }
  return kDone;
}

Status check_whole(const Config& config) {
  if (config.coordinator.empty()) {
    return fail(EINVAL, "no coordinator is named; add coordinator = \"HOST\" under [site]");
  }
  if (const std::string& standby = config.standby_coordinator; !standby.empty()) {
    if (config.coordinator_directory.empty())
      return fail(EINVAL,
                  "standby_coordinator needs a coordinator_directory that both machines share");
    if (standby == config.coordinator ||
        split(standby, ':').back() != split(config.coordinator, ':').back())
      return fail(EINVAL,
                  "standby_coordinator must be another host than coordinator, with the same port");
  }
  if (config.reports.keep == 0s)
    return fail(EINVAL, "[reports] needs keep_seconds of 1 or more; for none, set collect = false");
  const PersistentConfig& persistent = config.persistent;
  if (persistent.nodes.empty() != persistent.pool.devices.empty())
    return fail(EINVAL, "[persistent] needs both nodes and device; add the other");
  if (std::set(persistent.nodes.begin(), persistent.nodes.end()).size() < persistent.nodes.size())
    return fail(EINVAL, "[persistent] names a node twice; keep one");
  if (config.datasets.device.empty() == config.datasets.capacity_bytes.has_value())
    return fail(EINVAL, "[datasets] needs both device and capacity; add the other");
  std::vector<std::string> devices = persistent.pool.devices;
  if (!config.datasets.device.empty()) devices.push_back(config.datasets.device);
  for (const auto& [name, pool] : config.pools) {
    if (config.gres && !pool.capacity_bytes) {
      return fail(EINVAL, "gres = true needs each pool's size; add capacity = \"SIZE\" under [{}]",
                  name == kDefaultPool ? "node" : "pool." + name);
    }
    devices.insert(devices.end(), pool.devices.begin(), pool.devices.end());
  }
  return check_apart(devices);
}

}  // namespace

std::map<std::string, PoolConfig> Config::own_pools() const {
  std::map<std::string, PoolConfig> own = pools;
  if (std::ranges::count(persistent.nodes, node_name) > 0) own[kPersistentPool] = persistent.pool;
  std::erase_if(own, [](const auto& entry) { return entry.second.devices.empty(); });
  return own;
}

std::string default_config_path() {
  const std::string path = environment_variable("CISTERN_CONF");
  return path.empty() ? "/etc/cistern/bbd.toml" : path;
}

Result<Config> parse_config(std::string_view text, const std::string& host_name) {
  TRY_LET(plain, plain_text(text));
  toml::table document;
  try {
    document = toml::parse(plain);
  } catch (const toml::parse_error& error) {
    return fail(EINVAL, "line {}: {}", error.source().begin.line, printable(error.description()));
  }
  Config config;
  config.node_name = host_name;
  Setters setters = setters_of(config);
  TRY(add_pool_setters(document, config, setters));
  TRY(apply_table("", document, setters));

  const auto put_name_in = [&](std::string& path) {
    if (const size_t at = path.find("%h"); at != std::string::npos)
      path.replace(at, 2, config.node_name);
  };
  put_name_in(config.state_directory);
  put_name_in(config.datasets.device);
  std::ranges::for_each(config.persistent.pool.devices, put_name_in);
  for (auto& pool : config.pools) std::ranges::for_each(pool.second.devices, put_name_in);
  if (config.cgroup_root == "none") config.cgroup_root.clear();
  config.staging.is_shared = config.site_staging.bytes_per_second || config.site_staging.streams;
  TRY(check_whole(config));
  return config;
}

Result<Config> load_config(const std::string& path) {
  TRY_LET(text, read_file(path, kMiB));
  auto config = parse_config(text, short_host_name());
  if (!config) return config.error().within(printable(path));
  return config;
}

Result<Config> load_config_if_any() {
  auto config = load_config(default_config_path());
  return config.code() == ENOENT ? Config{} : std::move(config);
}

std::string short_host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  ::gethostname(name.data(), name.size() - 1);
  return std::string(split(name.data(), '.').front());
}

}  // namespace cistern
