// The interface to the back end, which stores what a rank has captured. In a job with a buffer the
// back end is the worker on the rank's node. Without one, it is a thread of the rank that writes to
// backing storage. The request types are in common/control/checkpoint_protocol.hpp.
#pragma once

#include <memory>

#include "common/control/checkpoint_protocol.hpp"
#include "common/control/stall_protocol.hpp"
#include "stage/buffer.hpp"
#include "stage/checkpoint/versions.hpp"

namespace cistern::ckpt {

/// A stage-in or stage-out that runs in the background.
class Transfer {
 public:
  virtual ~Transfer() = default;

  /// Returns false while the transfer runs, and then true or its error, on every call.
  virtual Result<bool> test() = 0;
  virtual Status wait() = 0;
};

enum class Direction : uint8_t { kIn, kOut };

/// Reaches the versions in S3 through the worker, since this process cannot read them itself.
class ObjectStoreAccess {
 public:
  virtual ~ObjectStoreAccess() = default;

  virtual Result<std::vector<stage::Version>> list(const Location& directory) = 0;
  /// Copies a version to `copy`, a new directory within the checkpoint set's directory in the
  /// buffer. Fails with ENOENT if the version has gone. No other error means that it is damaged.
  virtual Status fetch(const Location& version_directory, const std::string& copy) = 0;
  /// Marks a version as damaged or, if `reason` is empty, removes that marker.
  virtual void note_damage(const Location& version_directory, const std::string& reason) = 0;
};

/// A Checkpoint owns one. It is for one thread at a time, except for open_segment() and
/// start_transfer().
class Backend {
 public:
  virtual ~Backend() = default;

  /// Returns the job's checkpoint directive and the buffer's capacity, if it has them.
  virtual Result<BufferFacts> describe() = 0;
  /// Locks the set's directory at the destination. One rank calls it. It fails with EBUSY if
  /// another job has the lock, and with EAGAIN while earlier saves are still being stored or
  /// drained. The directory in the result is a path that this process can read.
  virtual Result<OpenedSet> open(const CheckpointSet& checkpoint_set) = 0;
  /// The path of the directory that holds a save's files until it is committed.
  [[nodiscard]] virtual std::string pending_directory(const OpenedSet& opened,
                                                      const PartId& save) const = 0;
  /// Removes the files of a save that was never handed over.
  virtual void discard(const OpenedSet& opened, const PartId& save) = 0;

  /// Starts to store the request's ranges of `arena`, a descriptor, and returns without waiting. Do
  /// not change the arena until await_part() has returned.
  virtual Status hand_over(const CapturePart& request, int arena) = 0;
  /// Waits until what was handed over is stored.
  virtual Status await_part(const PartId& part) = 0;
  /// Reports on the newest committed save and its drain. With `wait`, it returns only when that
  /// save has drained or failed to.
  virtual Result<DrainStatus> await_drain(const CheckpointSet& checkpoint_set, bool wait) = 0;

  /// Returns a descriptor that reads the bytes of `path` from `offset` faster than `path` itself
  /// does. If there is no faster way, the handle has no descriptor.
  [[nodiscard]] virtual stage::SegmentHandle open_segment(const std::string& path,
                                                          uint64_t offset) const = 0;

  /// Fails with ETIMEDOUT if a node of the buffer has failed to answer since that wall-clock time.
  /// A read gives EIO for such an outage, just as it does for damage.
  [[nodiscard]] virtual Status check_for_outage(int64_t /*since_ns*/) const { return kDone; }

  /// While the result lives, the job's report counts this rank as blocked by a save or a restore.
  [[nodiscard]] virtual Stalled stall(bool /*restoring*/) const { return Stalled(); }
  /// Notes, for the job's report, that a save was too large for the buffer.
  virtual void note_oversize() const {}

  /// Null for a back end that cannot open a checkpoint set in S3.
  virtual ObjectStoreAccess* object_store() { return nullptr; }

  /// Starts a stage-in or stage-out. The paths are as the application wrote them.
  [[nodiscard]] virtual Result<std::unique_ptr<Transfer>> start_transfer(
      Direction direction, const std::string& source, const std::string& destination) const = 0;
};

/// Makes the back end of a job that has a buffer. `root` is $BB_ROOT.
std::unique_ptr<Backend> make_worker_backend(const std::string& root);
/// Makes the back end of a program that has no buffer.
std::unique_ptr<Backend> make_direct_backend();

}  // namespace cistern::ckpt
