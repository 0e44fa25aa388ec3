// The leader's view of one stream: commits its saves, drains the newest, and drops the rest.
//
// The buffer holds at most the newest committed version, the one draining and the one arriving. All
// of that is in the buffer's own files, so a leader that restarts carries on from them.
#pragma once

#include <map>

#include "bbd/worker/checkpoint/protocol.hpp"
#include "common/report/trace.hpp"
#include "stage/checkpoint/destination_lock.hpp"
#include "stage/copy/transfer.hpp"

namespace cistern::checkpoint {

class SetCommitter {
 public:
  /// `job` names the job to others that want the same destination. `log` gets the moments of each
  /// save.
  SetCommitter(const stage::Context& staging, CheckpointSet checkpoint_set, const std::string& job,
               report::SaveLog& log);

  /// See stage::DestinationLock::take.
  Async<std::string> lock_destination();
  /// Forgets saves that never completed, and recalls the newest. One that is arriving fails.
  Async<> reset(const CheckpointSet& checkpoint_set);
  /// Finds the newest save that an earlier leader process committed. It comes before any commit,
  /// and looks only once: later it could take a commit that is under way for one that is done.
  Async<> load_newest();
  Async<> add_part(const PartStored& report);

  /// See AwaitRoom.
  Task<> await_room();
  /// See AwaitDrain.
  Task<DrainNews> drain_state(bool wait);
  /// From here on, a job that opens the stream waits for this one's drain.
  void note_job_end();
  /// Drains the newest version, whatever failed before; under `redirect`, if that is not empty.
  Task<Outcome> finish(const Location& redirect);

  [[nodiscard]] CheckpointProgress progress() const;

 private:
  struct Saved {
    uint64_t sequence = 0;
    int64_t version = 0;
  };
  struct Gathering {
    uint32_t parts = 0;
    uint64_t bytes = 0;
    int64_t captured_ns = 0;
    std::vector<ManifestFile> files;
    Status stored = kDone;
  };

  Async<> commit(const PartId& save, Gathering& whole);
  void start_drain();
  Task<> drain();
  Task<> drain_newest();
  Task<bool> has_lock();
  Task<> drop(uint64_t sequence);
  Async<> discard(const Location& path);
  Task<> update_lock();
  void warn(const std::string& warning);
  [[nodiscard]] Location path_of(uint64_t sequence) const;
  [[nodiscard]] bool is_drained() const;

  const stage::Context& staging_;
  stage::FileSystem& buffer_;
  report::SaveLog& log_;
  CheckpointSet checkpoint_set_;
  Location redirect_;
  stage::DestinationLock lock_;
  stage::DestinationLock::State state_ = stage::DestinationLock::State::kRunning;
  Semaphore lock_mutex_;
  std::map<uint64_t, Gathering> gathering_;
  /// Sequence 0 is none.
  Saved newest_;
  Saved draining_;
  Saved drained_;
  uint64_t commits_ = 0;
  uint64_t attempts_ = 0;
  bool loaded_newest_ = false;
  bool drain_due_ = false;
  Status last_save_ = kDone;
  Status last_drain_ = kDone;
  std::vector<std::string> warnings_;
  Signal drain_ended_;
  Gate drainer_;
  Gate announcer_;
};

}  // namespace cistern::checkpoint
