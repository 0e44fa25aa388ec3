// Commits the saves of one checkpoint set, drains the newest to backing storage, and removes the
// superseded ones from the buffer. It runs on the leader.
//
// A save is committed once all of its parts are stored: its manifest is written, and its pending
// directory is renamed to its sequence number. The buffer keeps at most three versions of a set:
// the newest committed one, the one that is draining, and the pending one. The versions are
// ordinary files in the buffer, so a leader that restarts or fails over carries on from them.
#pragma once

#include <map>

#include "bbd/worker/checkpoint/protocol.hpp"
#include "common/report/trace.hpp"
#include "stage/checkpoint/destination_lock.hpp"
#include "stage/copy/transfer.hpp"

namespace cistern::checkpoint {

/// The Committer owns one for each checkpoint set.
class SetCommitter {
 public:
  /// `job` is this job's name in the destination lock, where other jobs see it. `log` is told when
  /// each save was captured, committed and drained.
  SetCommitter(const stage::Context& staging, CheckpointSet checkpoint_set, const std::string& job,
               report::SaveLog& log);

  /// Locks the set's directory on backing storage against other jobs. Returns a warning, or an
  /// empty string. stage::DestinationLock::take lists the errors.
  Async<std::string> lock_destination();
  /// Adopts the settings of `checkpoint_set`, discards the saves that were never committed, and
  /// calls load_newest(). A save that is still under way will fail.
  Async<> reset(const CheckpointSet& checkpoint_set);
  /// Finds the newest save that an earlier leader process committed, and removes older ones. Call
  /// it before any commit. Only the first successful call looks, since a later one could mistake a
  /// commit that is under way for one that is done.
  Async<> load_newest();
  /// Records a part's report. If that is the save's last part, it commits the save, or discards it
  /// if any part has failed, and returns the outcome.
  Async<> add_part(const PartStored& report);

  /// Returns once no superseded version is being kept in the buffer for its drain.
  Task<> await_room();
  /// Returns the newest committed save, and whether it has drained. With `wait`, it first has that
  /// save drained, and waits up to 20 s for that.
  Task<DrainStatus> drain_state(bool wait);
  /// Marks the destination lock as draining, so that another job that opens the set waits for this
  /// job's drain, and is not refused.
  void note_job_end();
  /// Drains the newest version at the job's end, even if an earlier drain has failed. If `redirect`
  /// is not empty, the version goes under that directory. The destination lock is then released, or
  /// marked as held if the drain has failed.
  Task<Outcome> finish(const Location& redirect);

  [[nodiscard]] CheckpointProgress progress() const;

 private:
  /// Identifies a committed save.
  struct Saved {
    uint64_t sequence = 0;
    int64_t version = 0;
  };
  /// What the parts of an uncommitted save have reported so far.
  struct PendingSave {
    uint32_t parts = 0;
    uint64_t bytes = 0;
    /// When the latest of the parts was handed over, by the leader's wall clock.
    int64_t captured_ns = 0;
    std::vector<ManifestFile> files;
    /// The first failure of a part.
    Status stored = kDone;
  };

  Async<> commit(const PartId& save, PendingSave& whole);
  /// Has the newest version drained in the background, after any drain that is under way.
  void start_drain();
  /// Drains the newest version, and repeats while a newer one has become due. A version that is
  /// superseded before its drain starts is skipped.
  Task<> drain();
  Task<> drain_newest();
  Task<bool> has_lock();
  /// Removes a committed version from the buffer. A failure is only logged.
  Task<> drop(uint64_t sequence);
  /// Removes a version's or a pending save's directory. It renames the directory first, so that
  /// nobody finds half of a version, or commits half of a save.
  Async<> discard(const Location& path);
  /// Writes `state_` into the destination lock, for other jobs to read.
  Task<> update_lock();
  /// Logs a warning, and keeps the first five different ones for the job's output.
  void warn(const std::string& warning);
  [[nodiscard]] Location path_of(uint64_t sequence) const;
  /// True if the newest committed version has drained, or there is none.
  [[nodiscard]] bool is_drained() const;

  const stage::Context& staging_;
  stage::FileSystem& buffer_;
  report::SaveLog& log_;
  CheckpointSet checkpoint_set_;
  Location redirect_;
  stage::DestinationLock lock_;
  stage::DestinationLock::State state_ = stage::DestinationLock::State::kRunning;
  /// Held for each call of `lock_`, since those must not overlap.
  Semaphore lock_mutex_;
  /// The saves of which only some parts have been reported, by sequence number.
  std::map<uint64_t, PendingSave> pending_saves_;
  /// The newest committed save, the one that is draining, and the last to have drained. A sequence
  /// number of 0 means that there is none.
  Saved newest_;
  Saved draining_;
  Saved drained_;
  /// How many saves this process has committed, for the policy's `drain_every`.
  uint64_t commits_ = 0;
  /// How many drains have ended, well or badly.
  uint64_t attempts_ = 0;
  bool loaded_newest_ = false;
  bool drain_due_ = false;
  Status last_save_ = kDone;
  Status last_drain_ = kDone;
  std::vector<std::string> warnings_;
  Signal drain_ended_;
  /// Runs drain(), one at a time.
  Gate drainer_;
  /// Runs the update_lock() that note_job_end() starts.
  Gate announcer_;
};

}  // namespace cistern::checkpoint
