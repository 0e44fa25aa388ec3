// What a primary knows about its replica on each of its replica holders.
#pragma once

#include <map>

#include "bbd/worker/store/protocol.hpp"

namespace cistern::replication {

/// A length for each of some segments.
using Lengths = std::map<SegmentId, uint64_t>;

/// The replica that one process of a replica holder is known to have.
struct ReplicaState {
  /// The epoch in which that process joined. If the holder has a newer one, all else is out of
  /// date.
  Epoch incarnation{};
  /// How much of each segment has been written there.
  Lengths sent{};
  /// The space that the holder has reserved. Empty if that is not known.
  std::optional<uint64_t> reserved_bytes{};
  /// Some of what was written there has not been synced.
  bool unsynced = false;
  /// Blocks that have yet to be punched out there.
  std::vector<store::Extent> holes{};
  /// Blocks that the scrubber has found corrupt there, and that are to be sent again.
  std::vector<store::Extent> corrupt{};

  [[nodiscard]] uint64_t sent_length(SegmentId segment) const {
    const auto found = sent.find(segment);
    return found == sent.end() ? 0 : found->second;
  }
};

/// By replica holder. The DataServer owns it, the Mirror keeps it up to date, and the Repairer and
/// the Scrubber read it.
using ReplicaStates = std::map<NodeId, ReplicaState>;

/// How much of a segment `holder` has been sent.
inline uint64_t sent_length(const ReplicaStates& replicas, NodeId holder, SegmentId segment) {
  const auto found = replicas.find(holder);
  return found == replicas.end() ? 0 : found->second.sent_length(segment);
}

}  // namespace cistern::replication
