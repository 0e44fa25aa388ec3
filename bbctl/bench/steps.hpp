// The messages between `bbctl bench` and its *probes*, which are one process on each node.
//
// bench writes a request to all probes and waits for an answer from each, so the nodes take every
// step together. Both are lines of JSON, since srun carries them as standard input and output. A
// probe exits when its standard input ends.
#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "common/base/units.hpp"

namespace cistern::bbctl::bench {

inline constexpr uint64_t kTransferBytes = kMiB;
inline constexpr uint64_t kPageBytes = 4 * kKiB;

/// The steps of a measurement, in the order in which they are taken.
enum class Step : uint8_t {
  kFreeBytes,         // The free space of the whole buffer.
  kCountDirectories,  // How many of the worker's directories the user may enter.
  kDeviceWrite,       // From here on, the answer is in seconds.
  kDeviceRead,
  kWrite,
  kRemoteRead,  // Comes while the written pages are cached, so that it measures the fabric.
  kRemoteLatency,
  kRead,
};

struct StepRequest {
  Step step = Step::kFreeBytes;
  /// How many bytes each node writes or reads.
  uint64_t bytes = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StepRequest, step, bytes)

struct Answer {
  size_t node = 0;
  /// The step's result, in the unit that Step gives.
  double figure = 0;
  /// Empty on success.
  std::string failure{};
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Answer, node, figure, failure)

/// Returns the node whose file `node` reads in the remote steps.
constexpr size_t neighbour_of(size_t node, size_t node_count) { return (node + 1) % node_count; }

template <class Message>
std::string line_of(const Message& message) {
  return nlohmann::json(message).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) +
         "\n";
}

}  // namespace cistern::bbctl::bench
