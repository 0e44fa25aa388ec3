// The requests by which each node's ChangeNotifier reports changes to the leader's CloseDrainer,
// for when=closed. A node waits for the reply before it answers the program's call. So the leader
// learns of changes in the order that the job made them, whatever the nodes' clocks say.
#pragma once

#include "bbd/worker/metadata/protocol.hpp"

namespace cistern::writeback {

/// Identifies one open of a file for writing.
struct Writer {
  NodeId node{};
  uint64_t handle = 0;

  auto operator<=>(const Writer&) const = default;
};

/// Sent during close(2), to reserve the file's position in the drain order. Whether that was the
/// last descriptor is known only after the call has returned, and Closed then follows.
struct Closing {
  static constexpr std::string_view kName = "writeback.closing";
  using Reply = Done;
  Writer writer;
  Location path;
};

/// Sent when the kernel has released the writer's handle. It fills the writer's reservation, or
/// cancels it if there is no snapshot.
struct Closed {
  static constexpr std::string_view kName = "writeback.closed";
  using Reply = Done;
  Writer writer;
  Location path;
  /// The version to drain. Empty if there is nothing to drain.
  std::optional<metadata::Snapshot> snapshot{};
};

/// Sent before a rename, and before the Appeared for a link or a change of attributes. The leader
/// replies once each Closing at or under `path` has had its Closed, or has expired.
struct AwaitCloses {
  static constexpr std::string_view kName = "writeback.await_closes";
  using Reply = Done;
  Location path;
};

/// Says that a link has been made at `path`, something has been renamed to it, or the attributes of
/// a closed file there have been set.
struct Appeared {
  static constexpr std::string_view kName = "writeback.appeared";
  using Reply = Done;
  Location path;
  /// The old path, for a rename. Otherwise empty.
  Location from{};
};

/// Says that the node failed to report some earlier change. The leader then compares the buffer
/// with the destinations.
struct Missed {
  static constexpr std::string_view kName = "writeback.missed";
  using Reply = Done;
};

}  // namespace cistern::writeback
