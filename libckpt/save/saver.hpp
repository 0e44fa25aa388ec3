// Makes one rank's saves. A save has three steps:
//
// 1. The ranks agree on the version and on what is saved.
// 2. Each rank captures its part, which is to copy it into its arena.
// 3. Each rank hands its arena over to the back end, which stores the part in the background.
#pragma once

#include <atomic>

#include "common/checkpoint/manifest.hpp"
#include "libckpt/backend/backend.hpp"
#include "libckpt/base/background.hpp"
#include "libckpt/base/group.hpp"
#include "libckpt/save/arena.hpp"
#include "libckpt/save/part_image.hpp"

namespace cistern::ckpt {

struct SaveLimits {
  uint64_t arena_bytes = 0;
  /// The largest save that fits in the buffer along with its replicas. Empty without a buffer.
  std::optional<uint64_t> capacity_bytes;
};

/// A rank's file in a save, given as a function that produces its bytes.
struct PartFile {
  std::string name;
  uint64_t size = 0;
  /// Fills `into` with the file's bytes from `offset`. It may rely on two things: ranges are asked
  /// for in order, and `into` always begins at the arena's first byte.
  std::function<Status(uint64_t offset, ByteSpan into)> copy;
};

/// A Checkpoint owns one. Its calls are for one thread at a time. It has a background thread for
/// deferred captures and for warming up the arena.
class Saver {
 public:
  /// Saves are ordered by sequence numbers, which start just above `sequence`.
  Saver(Group& group, Backend& backend, CheckpointSet checkpoint_set, uint64_t sequence,
        SaveLimits limits);
  Saver(const Saver&) = delete;
  Saver& operator=(const Saver&) = delete;
  /// Waits until nothing reads the arena or the application's memory.
  ~Saver();

  // These calls are local. If a save fails in the background, its error is returned once: by
  // await_captured(), await_stored() or the next save.

  /// Faults in `bytes` of the arena in the background, so that the first save does not have to.
  void warm_up(uint64_t bytes);
  /// Waits until a deferred save has been captured and handed over.
  Status await_captured();
  /// Waits until the back end has stored this rank's part of the last save.
  Status await_stored();
  /// Like await_stored(), but keeps any error for the next collective call to return.
  void await_stored_keeping_error();
  /// Sets the label that later saves get in their manifests, and whether they drain even if
  /// drain_every= would skip them. All ranks must pass the same values.
  void tag(std::string label, bool urgent) {
    part_.label = std::move(label);
    part_.urgent = urgent;
  }
  /// Completes save_tensors(), on rank 0, with an index file that says where each tensor is. An
  /// error as `contents` throws the save away.
  Status add_index(const std::string& name, Result<std::string> contents);

  // These calls are collective. An error in any rank's `regions`, `part` or `ready` makes the call
  // fail on all.

  Status save(const Result<std::vector<Region>>& regions, int64_t version);
  /// The two halves of save(): the first captures, and the second hands over. If `verdict` is an
  /// error, the save is thrown away.
  Status capture_regions(const Result<std::vector<Region>>& regions, int64_t version);
  Status finish_save(const Status& verdict);
  /// Like save(), but captures and hands over on the background thread.
  Status save_deferred(Result<std::vector<Region>> regions, int64_t version);
  /// Captures every rank's part, and hands over all but rank 0's. Rank 0 must call add_index()
  /// next, which hands its part over. If it saves again or calls await_stored() first, the save is
  /// thrown away.
  Status save_tensors(const Result<PartFile>& part, int64_t version);
  /// Begins a save in file mode, and returns the directory for the application's files.
  /// `opened` is what the back end returned when the checkpoint was opened.
  Result<std::string> begin_files(const Status& ready, int64_t version, const OpenedSet& opened);
  /// Hands that directory over to the back end. Call it after the ranks have agreed that the files
  /// are complete.
  Status commit_files();
  /// Removes that directory instead.
  void discard_files(const OpenedSet& opened);

  [[nodiscard]] const PartId& last_save() const { return part_; }

 private:
  void stop_warming();
  /// Waits for the previous save, agrees on the new one, and gives it its sequence number.
  Status begin(Call call, const Result<std::vector<Region>>& regions, int64_t version);
  /// These two run on rank 0. They check that the save fits, prepare its manifest, and return the
  /// size of all parts together.
  Result<uint64_t> describe_layout(const std::vector<Bytes>& ranks);
  Result<uint64_t> describe_tensors(const std::vector<Bytes>& sizes);
  [[nodiscard]] Status check_fits(uint64_t bytes) const;
  [[nodiscard]] PartFile image_of(std::span<const Region> regions) const;
  Status capture(const PartFile& part);
  /// Stores the start of a part that is larger than the arena, until the rest fits.
  Status store_head(const PartFile& part);
  void give_up_if_unindexed();
  Status finish_capture(const Status& captured);
  Status attach(CapturePart& request, const std::string& name, ByteView contents);
  Status hand_over(const CapturePart& request);
  Status await_part();

  Group& group_;
  Backend& backend_;
  SaveLimits limits_;
  /// This rank's part of the last save that was begun.
  PartId part_;
  /// True while the back end may still be reading the arena.
  bool arena_in_use_ = false;
  /// A save's error that no call has returned yet.
  Status unreported_ = kDone;
  Arena arena_;
  PartImage image_;
  /// The range of the part that the arena holds. Any bytes before it have been stored already.
  ArenaRange tail_;
  /// The size of all ranks' parts together.
  uint64_t save_bytes_ = 0;
  /// True if rank 0 has this rank's current layouts.
  bool described_ = false;
  // These four are used on rank 0 only.
  Bytes pending_manifest_;
  std::string index_name_;
  std::string index_;
  /// True between save_tensors() and add_index().
  bool unindexed_ = false;

  /// True if the background thread's last job came from warm_up(), and is not a capture.
  std::atomic<bool> warming_ = false;
  /// Declared last, so that its job ends before anything that the job uses is destroyed.
  Background background_;
};

}  // namespace cistern::ckpt
