// The requests that libckpt, in each rank of an application, sends to the worker on its node.
//
// In a save, each rank copies its data into an *arena*, which is memory that it shares with the
// worker, and sends CapturePart. The worker stores the data as that rank's *part*. When every part
// is stored, the leader *commits* the version, and later drains it to backing storage.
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
  /// The application's umask, which applies to the checkpoint's files.
  uint32_t umask = 077;

  /// Returns the directory of the versions on backing storage.
  [[nodiscard]] Location directory() const { return policy.destination.with_suffix("/" + name); }
};

/// What libckpt needs to know about the job's buffer.
struct BufferFacts {
  /// The job's checkpoint directive, if it has one.
  std::optional<CheckpointPolicy> directive;
  /// The capacity of the whole buffer. Empty if there is no buffer, and so no limit.
  std::optional<uint64_t> capacity_bytes;
};

struct DescribeBuffer {
  static constexpr std::string_view kName = "ckpt.describe";
  using Reply = BufferFacts;
};

/// Fails with ETIMEDOUT if a peer has failed to answer the worker since `since_ns`, by the system
/// clock. A read gives EIO both for an outage and for damage, and this tells the two apart.
struct CheckForOutage {
  static constexpr std::string_view kName = "ckpt.outage";
  using Reply = Done;
  int64_t since_ns = 0;
};

struct OpenedSet {
  /// The directory of the set's versions in the buffer, relative to $BB_JOB. Empty without a
  /// buffer.
  std::string buffer_directory;
  /// A warning for the user. Empty if there is none.
  std::string warning;
  /// How many replicas each saved byte has while it is in the buffer. 0 unless the set is mirrored.
  uint32_t copies = 0;
};

/// Opens a checkpoint set. One rank sends it for all. By the reply, every save that was captured
/// earlier has been committed or dropped. It fails as stage::DestinationLock::take does, and with
/// EAGAIN if such saves are still being stored.
struct OpenSet {
  static constexpr std::string_view kName = "ckpt.open";
  using Reply = OpenedSet;
  CheckpointSet checkpoint_set;
};

/// Until it is committed, a save is a directory named by this prefix and its sequence, inside the
/// set's directory in the buffer.
inline constexpr std::string_view kPendingPrefix = "arriving-";

/// Identifies one rank's part of one save.
struct PartId {
  CheckpointSet checkpoint_set;
  /// Orders the saves of a set, whatever their version numbers.
  uint64_t sequence = 0;
  int64_t version = 0;
  uint32_t rank = 0;
  /// Becomes Manifest::label.
  std::string label{};
  /// True if this save is to be drained even though CheckpointPolicy::drain_every would skip it.
  bool urgent = false;
};

/// Says that `size` bytes at `arena_offset` in the arena belong at `file_offset` in the file
/// `name`. A file's ranges come in order, and each starts at a multiple of kChunkBytes.
struct ArenaRange {
  std::string name;
  uint64_t file_offset = 0;
  uint64_t arena_offset = 0;
  uint64_t size = 0;
};

/// Hands a part, or some ranges of it, to the worker. It comes with the arena's descriptor. The
/// rank must not change the arena until AwaitPart is true. Once the request with `last` is
/// answered, the part needs nothing more from the rank. One rank's files include the pending
/// manifest.
struct CapturePart {
  static constexpr std::string_view kName = "ckpt.capture";
  using Reply = Done;
  PartId part;
  /// How many parts the whole save has.
  uint32_t part_count = 0;
  std::vector<ArenaRange> ranges;
  /// True in the part's final request.
  bool last = true;
  /// True if the files that the application itself wrote in the save's pending directory belong to
  /// this part.
  bool adopts_files = false;
  /// An error here abandons the whole save.
  Status captured = kDone;
};

/// A long poll, true once all that the rank has handed over is stored. When that holds for the last
/// request of every part, the save is committed, unless the leader restarted or failed over in
/// between. AwaitDrain says whether it was.
struct AwaitPart {
  static constexpr std::string_view kName = "ckpt.await_part";
  using Reply = bool;
  PartId part;
};

/// How far a checkpoint set's newest save has come.
struct DrainStatus {
  /// The sequence of the newest committed save.
  uint64_t committed_sequence = 0;
  /// True if that save is on backing storage.
  bool drained = false;
  /// How many drains have ended. `last` is the result of the latest.
  uint64_t attempts = 0;
  Status last = kDone;
};

/// Asks for the state of a checkpoint set's drains.
struct AwaitDrain {
  static constexpr std::string_view kName = "ckpt.await_drain";
  using Reply = DrainStatus;
  CheckpointSet checkpoint_set;
  /// If true, has the newest save drained, and long-polls for that.
  bool wait = false;
};

/// Where the bytes at some offset of a file in the buffer are stored.
struct SegmentLocation {
  /// How many bytes from that offset this reply covers.
  uint64_t length = 0;
  /// Where they start in the segment file whose descriptor comes with the reply. If no descriptor
  /// comes, they are on another node.
  uint64_t offset = 0;
};

/// Asks for a descriptor of the segment that stores a checkpoint file's bytes at `offset`, so that
/// a restore can read straight from the device. The worker does not verify those bytes.
struct OpenSegment {
  static constexpr std::string_view kName = "ckpt.open_segment";
  using Reply = SegmentLocation;
  /// The file, relative to $BB_JOB.
  std::string path;
  uint64_t offset = 0;
};

/// Lists a set's versions in an object store, which only the worker can reach. They may not fit in
/// a message, so the reply comes with a descriptor of a file that holds a vector of stage::Version.
struct ListStored {
  static constexpr std::string_view kName = "ckpt.list_stored";
  using Reply = Done;
  Location directory;
};

/// Marks a version in an object store as damaged. An empty `reason` removes the marker.
struct NoteDamage {
  static constexpr std::string_view kName = "ckpt.note_damage";
  using Reply = Done;
  Location version_directory;
  std::string reason;
};

/// Starts a copy into or out of the buffer for the application. The reply is the transfer's id.
struct StartTransfer {
  static constexpr std::string_view kName = "transfer.start";
  using Reply = uint64_t;
  Staging staging;
};

/// Asks how a transfer is going. The reply is empty while it runs, and has its warnings once it has
/// succeeded.
struct AwaitTransfer {
  static constexpr std::string_view kName = "transfer.await";
  using Reply = std::optional<std::vector<std::string>>;
  uint64_t id = 0;
  /// If true, long-polls for the transfer's end.
  bool wait = false;
};

}  // namespace cistern
