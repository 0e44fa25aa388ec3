// The seam to whoever stores what a rank has captured: its node's worker or, without a buffer, a
// thread of its own. The requests that it names are in common/control/checkpoint_protocol.hpp.
#pragma once

#include <memory>

#include "common/control/checkpoint_protocol.hpp"
#include "common/control/stall_protocol.hpp"
#include "stage/buffer.hpp"
#include "stage/checkpoint/versions.hpp"

namespace cistern::ckpt {

/// A copy that runs behind the application.
class Transfer {
 public:
  virtual ~Transfer() = default;

  /// Whether it has succeeded. Once it has ended, the answer stays the same.
  virtual Result<bool> test() = 0;
  virtual Status wait() = 0;
};

enum class Direction : uint8_t { kIn, kOut };

/// The versions in an object store, which this process cannot read for itself.
class ObjectStoreAccess {
 public:
  virtual ~ObjectStoreAccess() = default;

  virtual Result<std::vector<stage::Version>> list(const Location& directory) = 0;
  /// Copies one to a new directory in its stream's own in the buffer. ENOENT if it has gone, and
  /// no other failure says anything about the version.
  virtual Status fetch(const Location& version_directory, const std::string& copy) = 0;
  /// See NoteDamage.
  virtual void note_damage(const Location& version_directory, const std::string& reason) = 0;
};

/// It is for one thread at a time, but for open_segment() and start_transfer().
class Backend {
 public:
  virtual ~Backend() = default;

  virtual Result<BufferFacts> describe() = 0;
  /// See OpenSet. The directory that it names can be read by this process.
  virtual Result<OpenedSet> open(const CheckpointSet& checkpoint_set) = 0;
  /// Where this process sees the files of a save gather.
  [[nodiscard]] virtual std::string pending_directory(const OpenedSet& opened,
                                                      const PartId& save) const = 0;
  /// Removes a save that was never handed over.
  virtual void discard(const OpenedSet& opened, const PartId& save) = 0;

  /// Returns at once.
  virtual Status hand_over(const CapturePart& request, int arena) = 0;
  virtual Status await_part(const PartId& part) = 0;
  /// With `wait`, it returns when the newest save has drained or failed to.
  virtual Result<DrainNews> await_drain(const CheckpointSet& checkpoint_set, bool wait) = 0;

  /// A faster way than `path` to a file's bytes from `offset`, if there is one.
  [[nodiscard]] virtual stage::SegmentHandle open_segment(const std::string& path,
                                                          uint64_t offset) const = 0;

  /// See CheckForOutage.
  [[nodiscard]] virtual Status check_for_outage(int64_t /*since_ns*/) const { return kDone; }

  /// While the result lives, the job's report counts this rank as held up by a save or a restore.
  [[nodiscard]] virtual Stalled stall(bool /*restoring*/) const { return Stalled(); }
  /// For the report too. See NoteOversize.
  virtual void note_oversize() const {}

  /// Null for a depot that opens no stream in an object store.
  virtual ObjectStoreAccess* object_store() { return nullptr; }

  /// The paths are as the application wrote them.
  [[nodiscard]] virtual Result<std::unique_ptr<Transfer>> start_transfer(
      Direction direction, const std::string& source, const std::string& destination) const = 0;
};

/// `root` is $BB_ROOT.
std::unique_ptr<Backend> make_worker_backend(const std::string& root);
std::unique_ptr<Backend> make_direct_backend();

}  // namespace cistern::ckpt
