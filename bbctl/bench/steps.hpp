// What `bbctl bench` and its probes, one on each node, say to each other.
//
// It writes an order to all of them, and each answers with a line, so the nodes take every step
// together. Both are lines of JSON, since srun carries them. A probe ends with its standard input.
#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "common/base/units.hpp"

namespace cistern::bbctl::bench {

inline constexpr uint64_t kTransferBytes = kMiB;
inline constexpr uint64_t kPageBytes = 4 * kKiB;

/// In the order in which they are taken.
enum class Step : uint8_t {
  kFreeBytes,    // Of the whole buffer.
  kReach,        // How many of the worker's directories the user may enter.
  kDeviceWrite,  // From here on, the answer is in seconds.
  kDeviceRead,
  kWrite,
  kRemoteRead,  // While the write's pages are warm, so that it measures the fabric.
  kRemoteLatency,
  kRead,
};

struct Order {
  Step step = Step::kFreeBytes;
  uint64_t bytes = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Order, step, bytes)

struct Answer {
  size_t node = 0;
  double figure = 0;
  /// Empty on success.
  std::string failure{};
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Answer, node, figure, failure)

/// The node whose file this one reads.
constexpr size_t neighbour_of(size_t node, size_t node_count) { return (node + 1) % node_count; }

template <class Message>
std::string line_of(const Message& message) {
  return nlohmann::json(message).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) +
         "\n";
}

}  // namespace cistern::bbctl::bench
