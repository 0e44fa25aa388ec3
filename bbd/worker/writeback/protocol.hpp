// What a node tells the leader for when=closed. Each is answered before the program's call is, so
// the leader hears of things in the order that the job made them happen, whatever the nodes' clocks
// say.
#pragma once

#include "bbd/worker/metadata/protocol.hpp"

namespace cistern::writeback {

/// One open of a file.
struct Writer {
  NodeId node{};
  uint64_t handle = 0;

  auto operator<=>(const Writer&) const = default;
};

/// From close(2), and keeps the file's place in the order. Whether it was the last descriptor is
/// known only after that call has returned.
struct Closing {
  static constexpr std::string_view kName = "early.closing";
  using Reply = Done;
  Writer writer;
  Location path;
};

/// Without a snapshot, there is nothing to drain.
struct Closed {
  static constexpr std::string_view kName = "early.closed";
  using Reply = Done;
  Writer writer;
  Location path;
  std::optional<metadata::Snapshot> snapshot{};
};

/// Comes before a rename. Answered once what has been closed at or under the path is known to be.
struct AwaitCloses {
  static constexpr std::string_view kName = "early.await_closes";
  using Reply = Done;
  Location path;
};

/// A link has been made, something renamed, or a closed file's attributes set.
struct Appeared {
  static constexpr std::string_view kName = "early.appeared";
  using Reply = Done;
  Location path;
  Location from{};
};

/// The node could not tell of something.
struct Missed {
  static constexpr std::string_view kName = "early.missed";
  using Reply = Done;
};

}  // namespace cistern::writeback
