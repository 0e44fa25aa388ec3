// What libckpt asks of the worker on its node.
#pragma once

#include <string>
#include <vector>

#include "common/base/result.hpp"
#include "common/plan/location.hpp"
#include "common/plan/plan.hpp"

namespace cistern {

/// All the versions saved under one name to one destination.
struct CheckpointSet {
  std::string name;
  CheckpointPolicy policy;
  /// The application's, which the files' modes follow.
  uint32_t umask = 077;

  /// Where the versions lie on backing storage.
  [[nodiscard]] Location directory() const { return policy.destination.with_suffix("/" + name); }
};

struct BufferFacts {
  std::optional<CheckpointPolicy> directive;
  /// Of the whole buffer; empty if there is none, and so no limit.
  std::optional<uint64_t> capacity_bytes;
};

struct DescribeBuffer {
  static constexpr std::string_view kName = "ckpt.describe";
  using Reply = BufferFacts;
};

/// ETIMEDOUT if the worker has missed an answer from a peer since then, by the system's clock. A
/// read gives EIO for that as it does for damage.
struct CheckForOutage {
  static constexpr std::string_view kName = "ckpt.outage";
  using Reply = Done;
  int64_t since_ns = 0;
};

struct OpenedSet {
  /// Where the versions that the buffer holds lie, under $BB_JOB; empty without a buffer.
  std::string buffer_directory;
  std::string warning;
  /// Of each byte that is saved, for as long as it is in the buffer.
  uint32_t copies = 0;
};

/// Asked by one rank. Every save captured before it has been committed or dropped when it returns.
/// It fails as stage::DestinationLock::take does, and with EAGAIN if such saves are still being
/// stored.
struct OpenSet {
  static constexpr std::string_view kName = "ckpt.open";
  using Reply = OpenedSet;
  CheckpointSet checkpoint_set;
};

/// In a stream's directory in the buffer, a save's files gather under this and its sequence.
inline constexpr std::string_view kPendingPrefix = "arriving-";

/// One rank's share of one save.
struct PartId {
  CheckpointSet checkpoint_set;
  /// Orders a stream's saves, whatever their versions.
  uint64_t sequence = 0;
  int64_t version = 0;
  uint32_t rank = 0;
  /// See Manifest.
  std::string label{};
  /// It is drained though its turn by drain_every has not come.
  bool urgent = false;
};

/// A range of a file. A file's ranges come in order, and each starts at a multiple of kChunkBytes.
struct ArenaRange {
  std::string name;
  uint64_t file_offset = 0;
  uint64_t arena_offset = 0;
  uint64_t size = 0;
};

/// Comes with the arena's descriptor, and the rank must leave the arena alone until AwaitPart says
/// otherwise. Once a part's last is answered, the part needs nothing more of the rank. One rank's
/// files include the manifest's draft.
struct CapturePart {
  static constexpr std::string_view kName = "ckpt.capture";
  using Reply = Done;
  PartId part;
  uint32_t part_count = 0;
  std::vector<ArenaRange> ranges;
  bool last = true;
  /// The files that the application itself wrote where the save gathers belong to the part.
  bool adopts_files = false;
  /// An error gives the whole save up.
  Status captured = kDone;
};

/// A long poll: true once what was handed over is stored. When that holds for the last of every
/// part, the save is committed, unless the leader was replaced between two: AwaitDrain tells.
struct AwaitPart {
  static constexpr std::string_view kName = "ckpt.await_part";
  using Reply = bool;
  PartId part;
};

struct DrainNews {
  uint64_t committed_sequence = 0;
  /// That save is on backing storage.
  bool drained = false;
  /// How many drains have ended, and how the last one did.
  uint64_t attempts = 0;
  Status last = kDone;
};

struct AwaitDrain {
  static constexpr std::string_view kName = "ckpt.await_drain";
  using Reply = DrainNews;
  CheckpointSet checkpoint_set;
  /// Whether to have the newest save drained, and wait a long poll for that.
  bool wait = false;
};

struct SegmentLocation {
  /// For how many bytes the answer holds.
  uint64_t length = 0;
  /// Where they start in the descriptor that comes with the reply. If none comes, they are on
  /// another node.
  uint64_t offset = 0;
};

/// Lets a restore read a checkpoint's bytes straight from the device, unchecked.
struct OpenSegment {
  static constexpr std::string_view kName = "ckpt.borrow";
  using Reply = SegmentLocation;
  /// Under $BB_JOB.
  std::string path;
  uint64_t offset = 0;
};

/// The versions in an object store, which only the worker can reach. They may not fit in a message,
/// so the reply comes with a descriptor that holds a vector of stage::Version.
struct ListStored {
  static constexpr std::string_view kName = "ckpt.list_stored";
  using Reply = Done;
  Location directory;
};

/// Notes why one of those is damaged or, with no reason, that it no longer is.
struct NoteDamage {
  static constexpr std::string_view kName = "ckpt.note_damage";
  using Reply = Done;
  Location version_directory;
  std::string reason;
};

/// Replies with the transfer's id.
struct StartTransfer {
  static constexpr std::string_view kName = "transfer.start";
  using Reply = uint64_t;
  Staging staging;
};

/// The transfer's warnings once it has succeeded, and nothing while it runs.
struct AwaitTransfer {
  static constexpr std::string_view kName = "transfer.await";
  using Reply = std::optional<std::vector<std::string>>;
  uint64_t id = 0;
  /// Whether to wait a long poll for its end.
  bool wait = false;
};

}  // namespace cistern
