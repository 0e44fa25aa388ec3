#include "bbd/node/device_health.hpp"

#include "common/base/text.hpp"
#include "common/runtime/log.hpp"
#include "common/system/device_probe.hpp"
#include "common/system/posix.hpp"

namespace cistern::node {
namespace {

Status probe_pool(const PoolConfig& pool) {
  for (const std::string& device : pool.devices) {
    if (const Status probed = probe_device(device); !probed)
      return probed.error().within(fmt::format("its device {} has failed", quote(device)));
  }
  return kDone;
}

/// A device that is full, or not mounted yet, is not at fault.
bool is_fault(int error) {
  return error == EIO || error == EROFS || error == EUCLEAN || error == EBADMSG;
}

}  // namespace

DeviceHealth::DeviceHealth(ThreadPool& threads, const Config& config)
    : threads_(threads), config_(config) {
  for (const auto& pool : config.own_pools()) {
    if (const auto failure = read_file(path_of(pool.first), kMiB)) failures_[pool.first] = *failure;
  }
}

Status DeviceHealth::check(const std::string& pool) const {
  if (!failures_.contains(pool)) return kDone;
  return fail(ENODEV, "{}; once it is mended, run 'bbctl doctor' there as root",
              failures_.at(pool));
}

Task<> DeviceHealth::probe() {
  const std::map<std::string, PoolConfig> pools = config_.own_pools();
  for (const auto& pool : pools) {
    if (failures_.contains(pool.first)) continue;
    const Status probed = co_await threads_.run([&] { return probe_pool(pool.second); });
    if (!is_fault(probed.code())) continue;
    const std::string& failure = failures_[pool.first] = probed.error().message;
    log::warn("this node takes no more buffers in pool {}: {}", quote(pool.first), failure);
    const Status noted = replace_file(path_of(pool.first), bytes_of(failure));
    if (!noted) log::warn("{}", noted.error().message);
  }
}

Task<> DeviceHealth::reprobe_failed() {
  const std::map<std::string, std::string> failures = failures_;
  for (const auto& failure : failures) {
    const PoolConfig pool = config_.pool(failure.first);
    const Status probed = co_await threads_.run([&] { return probe_pool(pool); });
    if (!probed || !remove_all(path_of(failure.first))) continue;
    failures_.erase(failure.first);
    log::info("pool {} is in use again", quote(failure.first));
  }
}

std::string DeviceHealth::path_of(const std::string& pool) const {
  return join_path(config_.state_directory, "failed-pool-" + pool);
}

}  // namespace cistern::node
