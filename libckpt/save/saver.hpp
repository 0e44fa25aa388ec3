// The steps of a save: agree on what is saved, capture it into the arena, and hand it over.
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
  /// Of the buffer, if there is one.
  std::optional<uint64_t> capacity_bytes;
};

/// A rank's file in a save. It need not exist anywhere before it is copied.
struct PartFile {
  std::string name;
  uint64_t size = 0;
  /// Ranges are asked for in order, and always into the start of the arena.
  std::function<Status(uint64_t offset, ByteSpan into)> copy;
};

class Saver {
 public:
  /// Its saves come after `sequence`.
  Saver(Group& group, Backend& backend, CheckpointSet checkpoint_set, uint64_t sequence,
        SaveLimits limits);
  Saver(const Saver&) = delete;
  Saver& operator=(const Saver&) = delete;
  /// Waits until nothing reads the arena or the application's memory.
  ~Saver();

  // These are local. A save's error is returned by one of them, or by the next save, once.

  /// Faults the arena in behind the application, so that the first save does not pay for it.
  void warm_up(uint64_t bytes);
  Status await_captured();
  Status await_stored();
  /// Like await_stored(), but leaves the error for a collective call to find.
  void settle();
  /// For the saves from now on, and the same on all ranks. See PartId.
  void tag(std::string label, bool urgent) {
    part_.label = std::move(label);
    part_.urgent = urgent;
  }
  /// On rank 0, completes save_tensors() with a file that tells what is where.
  Status add_index(const std::string& name, Result<std::string> contents);

  // These are collective. `regions` and `ready` may hold this rank's reason not to save.

  Status save(const Result<std::vector<Region>>& regions, int64_t version);
  /// The two halves of save(). After an error as the `verdict`, the save is thrown away.
  Status hold(const Result<std::vector<Region>>& regions, int64_t version);
  Status release(const Status& verdict);
  Status save_deferred(Result<std::vector<Region>> regions, int64_t version);
  /// Captures every rank's part, and hands over all but rank 0's. That waits for add_index(), and
  /// any other call gives the save up.
  Status save_tensors(const Result<PartFile>& part, int64_t version);
  /// Returns the directory for the application's files.
  Result<std::string> begin_files(const Status& ready, int64_t version, const OpenedSet& opened);
  /// Comes after the ranks have agreed that those are complete.
  Status commit_files();
  void discard_files(const OpenedSet& opened);

  [[nodiscard]] const PartId& last_save() const { return part_; }

 private:
  void stop_warming();
  Status begin(Call call, const Result<std::vector<Region>>& regions, int64_t version);
  Result<uint64_t> describe_layout(const std::vector<Bytes>& ranks);
  Result<uint64_t> describe_tensors(const std::vector<Bytes>& sizes);
  [[nodiscard]] Status check_fits(uint64_t bytes) const;
  [[nodiscard]] PartFile image_of(std::span<const Region> regions) const;
  Status capture(const PartFile& part);
  Status stream_head(const PartFile& part);
  void give_up_if_unindexed();
  Status finish_capture(const Status& captured);
  Status attach(CapturePart& request, const std::string& name, ByteView contents);
  Status hand_over(const CapturePart& request);
  Status await_part();

  Group& group_;
  Backend& backend_;
  SaveLimits limits_;
  /// The last part begun.
  PartId part_;
  /// The depot may still be reading the arena.
  bool pending_ = false;
  Status unreported_ = kDone;
  Arena arena_;
  PartImage image_;
  /// What the arena holds of the part; the bytes before have been streamed.
  ArenaRange tail_;
  /// Of all ranks' parts together.
  uint64_t save_bytes_ = 0;
  /// Rank 0 knows this rank's layouts.
  bool described_ = false;
  // On rank 0 only.
  Bytes pending_manifest_;
  std::string index_name_;
  std::string index_;
  bool unindexed_ = false;

  /// The background thread's last job is warm_up's, and not a capture.
  std::atomic<bool> warming_ = false;
  /// Last, so that its job ends before anything that it uses.
  Background background_;
};

}  // namespace cistern::ckpt
