// Where checkpoints lie in the buffer, and the requests about them that members send each other.
// libckpt's requests to its worker are in common/control/checkpoint_protocol.hpp.
//
// A *checkpoint set* is all the versions saved under one name to one destination. Each save has a
// *sequence number*, which orders a set's saves whatever version numbers the application gives
// them. A set has a directory in the buffer, which holds its kSetFile, a directory for each
// committed save, named by its sequence number, and a pending directory for the save under way.
#pragma once

#include "bbd/worker/client/buffer_tree.hpp"
#include "common/base/checksum.hpp"
#include "common/base/text.hpp"
#include "common/checkpoint/manifest.hpp"
#include "common/control/checkpoint_protocol.hpp"

namespace cistern::checkpoint {

/// The file that holds the encoded CheckpointSet.
inline constexpr std::string_view kSetFile = "stream";

/// Returns the name of a set's directory: the set's name, and a fingerprint of its destination.
inline std::string directory_name(const CheckpointSet& checkpoint_set) {
  return fmt::format("{}-{:016x}", checkpoint_set.name,
                     fingerprint(checkpoint_set.policy.destination));
}

/// Returns the set's directory in the buffer.
inline Location directory_of(const CheckpointSet& checkpoint_set) {
  return join_path(Location::checkpoints(), directory_name(checkpoint_set));
}

/// Returns the directory in which a save's files gather until the save is committed.
inline Location pending_directory(const CheckpointSet& checkpoint_set, uint64_t sequence) {
  return join_path(directory_of(checkpoint_set), fmt::format("{}{}", kPendingPrefix, sequence));
}

/// From a member to the leader, when a rank opens a set with OpenSet. The leader makes the set's
/// directory, takes its destination lock and discards unfinished saves. The reply is a warning for
/// the user, or empty.
struct BeginSet {
  static constexpr std::string_view kName = "ckpt.begin";
  static constexpr bool kRepeatable = true;
  using Reply = std::string;
  CheckpointSet checkpoint_set;
};

/// From the leader to every member, before it opens a set. The reply means that the member has
/// stored and reported what it has captured of that set. EAGAIN if that takes more than 20 s.
struct Settle {
  static constexpr std::string_view kName = "ckpt.settle";
  static constexpr bool kRepeatable = true;
  using Reply = Done;
  CheckpointSet checkpoint_set;
};

/// From a member to the leader, once a part is stored and synced or has failed. The reply to a
/// save's last part is the outcome of the commit. The other parts do not wait for that.
struct PartStored {
  static constexpr std::string_view kName = "ckpt.stored";
  using Reply = Done;
  PartId part;
  /// How many parts the save has.
  uint32_t part_count = 0;
  uint64_t bytes = 0;
  /// The manifest's entries for the part's files, or why the part could not be stored.
  Result<std::vector<ManifestFile>> files{};
  /// How long ago the rank handed the part over. It is an age so that no two clocks need agree.
  int64_t age_ns = 0;
};

/// From a member to the leader, when a save finds the buffer full. The reply means that no
/// superseded version of the set is being kept for its drain, so the save may try again.
struct AwaitRoom {
  static constexpr std::string_view kName = "ckpt.room";
  static constexpr bool kRepeatable = true;
  using Reply = Done;
  CheckpointSet checkpoint_set;
};

/// From a member to the leader: passes on a rank's AwaitDrain, and has the same reply.
struct DrainState {
  static constexpr std::string_view kName = "ckpt.drain_state";
  static constexpr bool kRepeatable = true;
  using Reply = DrainStatus;
  AwaitDrain question;
};

}  // namespace cistern::checkpoint
