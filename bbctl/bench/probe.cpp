// One node's part of `bbctl bench`: takes the steps that it is told to, and removes what it made.
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <climits>
#include <csignal>
#include <filesystem>
#include <future>
#include <iostream>

#include "bbctl/bench/steps.hpp"
#include "bbctl/bench/streams.hpp"
#include "bbctl/commands.hpp"
#include "bbctl/site.hpp"
#include "common/base/checksum.hpp"
#include "common/site/private_site.hpp"
#include "common/system/directory.hpp"
#include "common/system/process.hpp"

namespace cistern::bbctl {
namespace bench {
namespace {

Result<Config> config_of(const std::string& node) {
  const std::string site = environment_variable(kPrivateSiteVariable);
  if (site.empty()) return load_config(default_config_path());
  return private_config(node == kPrivateNode ? site : join_path(site, "node-" + node));
}

/// Returns the worker's data directory on each of the node's devices, if this user may write there.
/// At a site, only root may.
Result<std::vector<std::string>> find_data_directories(const std::string& node) {
  TRY_LET(config, config_of(node));
  const std::string prefix = fmt::format("cistern-{}.", name_of(environment_variable("BB_ROOT")));
  std::vector<std::string> found;
  for (const auto& [pool_name, pool] : config.pools) {
    for (const std::string& device : pool.devices) {
      uint32_t restart = 0;  // An earlier run's data may be held there too.
      for (const std::string& name : names_in(device)) {
        if (!name.starts_with(prefix)) continue;
        if (const auto run = parse_count(name.substr(prefix.size())))
          restart = std::max(restart, *run);
      }
      const std::string directory = fmt::format("{}/{}{}/data", device, prefix, restart);
      if (::access(directory.c_str(), W_OK) == 0) found.push_back(directory);
    }
  }
  return found;
}

/// The probe's file and then its directory, for the signal handler to remove.
std::array<std::array<char, PATH_MAX>, 2> own_paths{};

void remove_own_paths() {
  ::unlink(own_paths[0].data());
  ::rmdir(own_paths[1].data());
}

class Probe {
 public:
  Probe(const ProbeOptions& options, size_t node, std::string buffer)
      : options_(options), node_(node), buffer_(std::move(buffer)) {
    file_of(node_).copy(own_paths[0].data(), PATH_MAX - 1);
    parent_of(file_of(node_)).copy(own_paths[1].data(), PATH_MAX - 1);
    for (const int signal : {SIGHUP, SIGINT, SIGPIPE, SIGTERM})
      std::signal(signal, [](int number) { remove_own_paths(), ::_exit(128 + number); });
  }
  Probe(const Probe&) = delete;
  Probe& operator=(const Probe&) = delete;
  /// The file is still open, so a stage-out of closed files never takes it.
  ~Probe() { remove_own_paths(); }

  Result<double> run_step(const StepRequest& request) {
    switch (request.step) {
      case Step::kFreeBytes:
        return free_bytes();
      case Step::kCountDirectories:
        return find_directories();
      case Step::kDeviceWrite:
        return write_devices(request.bytes);
      case Step::kDeviceRead:
        return read_devices(request.bytes);
      case Step::kWrite:
        return write_own(request.bytes);
      case Step::kRead:
        return read_own(request.bytes);
      case Step::kRemoteRead:
        return read_neighbour(time_read, 0, request.bytes);
      case Step::kRemoteLatency:
        return read_neighbour(time_page_reads, O_DIRECT, request.bytes);
    }
    return fail(EINVAL, "no such step");
  }

 private:
  using Load = Result<double> (*)(const TestFile&);

  /// Returns a node's test file. The node makes its directory itself, so its own shard serves it.
  [[nodiscard]] std::string file_of(size_t node) const {
    return fmt::format("{}/.bbctl-bench-{}-{}/data", buffer_, options_.tag, node);
  }
  [[nodiscard]] uint64_t seed_of(size_t node) const { return fingerprint(file_of(node)); }

  [[nodiscard]] Result<double> free_bytes() const {
    if (buffer_.empty()) return fail(EINVAL, "there is no $BB_JOB; add '#BB buffer capacity=SIZE'");
    struct statvfs space{};
    if (::statvfs(buffer_.c_str(), &space) != 0) return fail_errno("cannot use $BB_JOB");
    return static_cast<double>(space.f_bavail * space.f_frsize);
  }

  Result<double> find_directories() {
    TRY_LET(directories, find_data_directories(options_.nodes[node_]));
    directories_ = std::move(directories);
    return static_cast<double>(directories_.size());
  }

  /// The devices share the bytes and work at once, as they do for a buffer.
  [[nodiscard]] Result<double> load_devices(Load load, uint64_t bytes) const {
    std::vector<std::future<Result<double>>> loads;
    const uint64_t transfers = bytes / kTransferBytes;
    for (const Fd& file : device_files_) {
      const uint64_t share = (transfers + loads.size()) / device_files_.size() * kTransferBytes;
      loads.push_back(
          std::async(std::launch::async, load, TestFile{file.get(), share, seed_of(node_)}));
    }
    double slowest = 0;
    for (auto& one : loads) {
      TRY_LET(seconds, one.get());
      slowest = std::max(slowest, seconds);
    }
    return slowest;
  }

  Result<double> write_devices(uint64_t bytes) {
    for (const std::string& directory :
         options_.devices.empty() ? directories_ : options_.devices) {
      Fd file(::open(directory.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600));
      if (!file) return fail_errno("cannot make a file in {}", quote(directory));
      device_files_.push_back(std::move(file));
    }
    return load_devices(time_write, bytes);
  }

  /// Also deletes the test files, before the buffer needs their space.
  Result<double> read_devices(uint64_t bytes) {
    for (const Fd& file : device_files_) evict(file.get());
    auto seconds = load_devices(time_read, bytes);
    device_files_.clear();
    return seconds;
  }

  Result<double> write_own(uint64_t bytes) {
    TRY(make_directories(parent_of(file_of(node_))));
    TRY_LET(file, open_file(file_of(node_), O_RDWR | O_CREAT | O_EXCL, 0600));
    file_ = std::move(file);
    return time_write({file_.get(), bytes, seed_of(node_)});
  }

  /// Reads after dropping the mount's cached pages and, if this user can reach them, the worker's.
  Result<double> read_own(uint64_t bytes) {
    evict(file_.get());
    for (const std::string& directory : directories_) {
      std::error_code gone;
      for (const auto& entry : std::filesystem::recursive_directory_iterator(directory, gone)) {
        if (const auto file = open_file(entry.path(), O_RDONLY | O_NONBLOCK)) evict(file->get());
      }
    }
    return time_read({file_.get(), bytes, seed_of(node_)});
  }

  [[nodiscard]] Result<double> read_neighbour(Load load, int flags, uint64_t bytes) const {
    const size_t neighbour = neighbour_of(node_, options_.nodes.size());
    TRY_LET(file, open_file(file_of(neighbour), O_RDONLY | flags));
    return load({file.get(), bytes, seed_of(neighbour)});
  }

  const ProbeOptions& options_;
  size_t node_;
  std::string buffer_;
  std::vector<std::string> directories_;
  std::vector<Fd> device_files_;
  Fd file_;
};

}  // namespace
}  // namespace bench

Result<int> probe_node(const ProbeOptions& options) {
  const std::vector<std::string>& nodes = options.nodes;
  const auto own = nodes.size() == 1
                       ? nodes.begin()
                       : std::ranges::find(nodes, environment_variable("SLURMD_NODENAME"));
  if (own == nodes.end()) return fail(EINVAL, "{} is not on a node of the buffer", this_process());
  const auto node = static_cast<size_t>(own - nodes.begin());
  bench::Probe probe(options, node, environment_variable("BB_JOB"));
  for (std::string line; std::getline(std::cin, line);) {
    const auto figure = probe.run_step(nlohmann::json::parse(line).get<bench::StepRequest>());
    std::cout << line_of(figure ? bench::Answer{node, *figure}
                                : bench::Answer{node, 0, figure.error().message})
              << std::flush;
  }
  return 0;
}

}  // namespace cistern::bbctl
