// What workers say to each other about checkpoints, and where those lie in the buffer.
#pragma once

#include "bbd/worker/client/buffer_tree.hpp"
#include "common/base/checksum.hpp"
#include "common/base/text.hpp"
#include "common/checkpoint/manifest.hpp"
#include "common/control/checkpoint_protocol.hpp"

namespace cistern::checkpoint {

/// A stream's directory holds this description of it, a directory for each committed save, named by
/// its sequence, and one for the save that is arriving.
inline constexpr std::string_view kSetFile = "stream";

inline std::string directory_name(const CheckpointSet& checkpoint_set) {
  return fmt::format("{}-{:016x}", checkpoint_set.name,
                     fingerprint(checkpoint_set.policy.destination));
}

inline Location directory_of(const CheckpointSet& checkpoint_set) {
  return join_path(Location::checkpoints(), directory_name(checkpoint_set));
}

inline Location pending_directory(const CheckpointSet& checkpoint_set, uint64_t sequence) {
  return join_path(directory_of(checkpoint_set), fmt::format("{}{}", kPendingPrefix, sequence));
}

/// To the leader: OpenSet, passed on. Replies with a warning, or nothing.
struct BeginSet {
  static constexpr std::string_view kName = "ckpt.begin";
  static constexpr bool kRepeatable = true;
  using Reply = std::string;
  CheckpointSet checkpoint_set;
};

/// To every worker: answer when the parts captured so far have been reported, or else EAGAIN.
struct Settle {
  static constexpr std::string_view kName = "ckpt.settle";
  static constexpr bool kRepeatable = true;
  using Reply = Done;
  CheckpointSet checkpoint_set;
};

/// To the leader. For the last part of a save, the answer is that of the commit.
struct PartStored {
  static constexpr std::string_view kName = "ckpt.stored";
  using Reply = Done;
  PartId part;
  uint32_t part_count = 0;
  uint64_t bytes = 0;
  Result<std::vector<ManifestFile>> files{};
  /// How long ago its rank handed it over, which needs no two clocks to agree.
  int64_t age_ns = 0;
};

/// To the leader, when the buffer is full: answer once no superseded version takes room in it.
struct AwaitRoom {
  static constexpr std::string_view kName = "ckpt.room";
  static constexpr bool kRepeatable = true;
  using Reply = Done;
  CheckpointSet checkpoint_set;
};

/// To the leader: AwaitDrain, passed on.
struct DrainState {
  static constexpr std::string_view kName = "ckpt.drain_state";
  static constexpr bool kRepeatable = true;
  using Reply = DrainNews;
  AwaitDrain question;
};

}  // namespace cistern::checkpoint
