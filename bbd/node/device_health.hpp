// Tracks which of a node's pools have a device that has failed.
//
// A failure is remembered, across restarts too, until the doctor finds that the device works. A
// device that fails now and then would otherwise take one job after another down with it.
#pragma once

#include <map>

#include "common/async/thread_pool.hpp"
#include "common/site/config.hpp"

namespace cistern::node {

/// The Node owns the one instance.
class DeviceHealth {
 public:
  /// Reads the failures that were recorded earlier. Probes run on `threads`, which a device may
  /// keep waiting.
  DeviceHealth(ThreadPool& threads, const Config& config);

  /// ENODEV if one of the pool's devices has failed.
  [[nodiscard]] Status check(const std::string& pool) const;

  /// Probes the devices of the pools that have not failed yet, and records each failure.
  Task<> probe();
  /// Probes the devices of the pools that have failed, and takes each pool that passes back into
  /// use.
  Task<> reprobe_failed();

 private:
  [[nodiscard]] std::string path_of(const std::string& pool) const;

  ThreadPool& threads_;
  const Config& config_;
  /// What went wrong, by pool.
  std::map<std::string, std::string> failures_;
};

}  // namespace cistern::node
