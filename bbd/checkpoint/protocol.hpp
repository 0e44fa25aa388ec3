// What workers say to each other about checkpoints, and where those lie in the buffer.
#pragma once

#include "bbd/fs/buffer_tree.hpp"
#include "common/checksum.hpp"
#include "common/control/checkpoint_protocol.hpp"
#include "common/manifest.hpp"
#include "common/text.hpp"

namespace cistern::checkpoint {

/// A stream's directory holds this description of it, a directory for each committed save, named by
/// its sequence, and one for the save that is arriving.
inline constexpr std::string_view kStreamFile = "stream";

inline std::string directory_name(const Stream& stream) {
  return fmt::format("{}-{:016x}", stream.name, fingerprint(stream.policy.destination));
}

inline std::string directory_of(const Stream& stream) {
  return join_path(fs::kCheckpointsPath, directory_name(stream));
}

inline std::string arrival_directory(const Stream& stream, uint64_t sequence) {
  return join_path(directory_of(stream), fmt::format("{}{}", kArrivingPrefix, sequence));
}

/// To the leader: OpenStream, passed on. Replies with a warning, or nothing.
struct BeginStream {
  static constexpr std::string_view kName = "ckpt.begin";
  static constexpr bool kRepeatable = true;
  using Reply = std::string;
  Stream stream;
};

/// To every worker: answer when the parts captured so far have been reported, or else EAGAIN.
struct Settle {
  static constexpr std::string_view kName = "ckpt.settle";
  static constexpr bool kRepeatable = true;
  using Reply = Done;
  Stream stream;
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
  Stream stream;
};

/// To the leader: AwaitDrain, passed on.
struct DrainState {
  static constexpr std::string_view kName = "ckpt.drain_state";
  static constexpr bool kRepeatable = true;
  using Reply = DrainNews;
  AwaitDrain question;
};

}  // namespace cistern::checkpoint
