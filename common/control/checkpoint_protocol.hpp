// What libckpt asks of the worker on its node.
#pragma once

#include <string>
#include <vector>

#include "common/plan/plan.hpp"

namespace cistern {

/// All the versions saved under one name to one destination.
struct Stream {
  std::string name;
  CheckpointPolicy policy;
  /// The application's, which the files' modes follow.
  uint32_t umask = 077;
};

struct OpenedStream {
  /// With the destination decided.
  Stream stream;
  /// Where the versions that the buffer holds can be read.
  std::string buffer_directory;
};

/// Asked by one rank. Every save captured before it has been committed or dropped when it returns.
struct OpenStream {
  static constexpr std::string_view kName = "ckpt.open";
  using Reply = OpenedStream;
  std::string name;
  /// These two override the job's directive.
  std::string destination;
  std::optional<uint32_t> keep;
  /// Used if there is no other destination.
  std::string fallback_destination;
  uint32_t umask = 077;
};

/// One rank's share of one save.
struct PartId {
  Stream stream;
  /// Orders a stream's saves, whatever their versions.
  uint64_t sequence = 0;
  uint32_t rank = 0;
};

struct ArenaFile {
  std::string name;
  uint64_t offset = 0;
  uint64_t size = 0;
};

/// Comes with the arena's descriptor. Once it is answered the part needs nothing more of the rank,
/// which must leave the arena alone until AwaitPart says otherwise. One rank's files include the
/// manifest, without checksums.
struct CapturePart {
  static constexpr std::string_view kName = "ckpt.capture";
  using Reply = Done;
  PartId part;
  uint32_t rank_count = 0;
  std::vector<ArenaFile> files;
};

/// A long poll: true once the part is stored. When that holds for all ranks, the save is committed.
struct AwaitPart {
  static constexpr std::string_view kName = "ckpt.await_part";
  using Reply = bool;
  PartId part;
};

/// True if the stream's newest version is on backing storage; an error if its drain failed.
struct AwaitDrain {
  static constexpr std::string_view kName = "ckpt.await_drain";
  using Reply = bool;
  Stream stream;
  /// Whether to wait a long poll for that.
  bool wait = false;
};

}  // namespace cistern
