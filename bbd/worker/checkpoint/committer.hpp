// The leader's side of checkpoints. It serves the requests that each member's Ingest sends to the
// leader (protocol.hpp), and keeps a SetCommitter for each checkpoint set that the job has opened.
#pragma once

#include <map>

#include "bbd/worker/checkpoint/set_committer.hpp"

namespace cistern::checkpoint {

/// Each worker::Engine owns one, but only the leader's gets requests.
class Committer {
 public:
  Committer(const stage::Context& staging, fabric::Rpc& rpc, client::Names& names,
            const Assignment& assignment);

  /// Marks each set's destination lock as draining. Another job that opens the set then waits for
  /// the drain, and is not refused.
  void note_job_end();
  /// Drains the newest version of every checkpoint set in the buffer. Call it after the job's end.
  /// If `redirect` is not empty, the versions go under that directory.
  Task<Outcome> finish(const Location& redirect);
  /// Returns the newest committed and drained version of each set.
  [[nodiscard]] std::vector<CheckpointProgress> progress() const;
  /// When each save was captured, committed and drained, for the job's I/O report.
  [[nodiscard]] const report::SaveLog& saves() const { return saves_; }

 private:
  // The handlers of the requests in protocol.hpp.
  Async<std::string> begin(const BeginSet& request);
  Async<> part_stored(const PartStored& request);
  Async<> await_room(const AwaitRoom& request);
  Async<DrainStatus> drain_state(const DrainState& request);

  /// Returns the set's committer, and makes it on first use.
  SetCommitter& set_for(const CheckpointSet& checkpoint_set);
  /// Makes the set's directory in the buffer unless it exists. All that is saved there inherits the
  /// directory's protection. Returns a warning, or an empty string.
  Async<std::string> make_directory(const CheckpointSet& checkpoint_set);
  /// Returns a warning if all of the job's nodes are in one failure domain, and otherwise an empty
  /// string. The warning becomes EINVAL if the set asks for protection explicitly, unless the job
  /// has lost nodes: such a job is about to restore, and must not be refused.
  [[nodiscard]] Result<std::string> check_domains(const CheckpointSet& checkpoint_set) const;
  /// Writes the set's kSetFile, from which a later leader process can find and drain the set.
  Async<> write_set_file(const CheckpointSet& checkpoint_set);
  /// Resets a committer for each set in the buffer, including those that only an earlier leader
  /// process knew.
  Async<> find_sets();

  const stage::Context& staging_;
  fabric::Rpc& rpc_;
  client::Names& names_;
  const Assignment& assignment_;
  report::SaveLog saves_;
  /// Keyed by directory_name().
  std::map<std::string, SetCommitter> sets_;
};

}  // namespace cistern::checkpoint
