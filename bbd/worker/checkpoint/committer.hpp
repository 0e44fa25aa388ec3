// The leader's part in checkpoints: a SetCommitter for each stream that the job has opened.
#pragma once

#include <map>

#include "bbd/worker/checkpoint/set_committer.hpp"

namespace cistern::checkpoint {

class Committer {
 public:
  Committer(const stage::Context& staging, fabric::Rpc& rpc, client::Names& names,
            const Assignment& assignment);

  /// See SetCommitter.
  void note_job_end();
  /// At the job's end: drains the newest version of every stream in the buffer.
  Task<Outcome> finish(const Location& redirect);
  [[nodiscard]] std::vector<CheckpointProgress> progress() const;
  [[nodiscard]] const report::SaveLog& saves() const { return saves_; }

 private:
  Async<std::string> begin(const BeginSet& request);
  Async<> part_stored(const PartStored& request);
  Async<> await_room(const AwaitRoom& request);
  Async<DrainNews> drain_state(const DrainState& request);

  SetCommitter& set_for(const CheckpointSet& checkpoint_set);
  /// Its value is a warning, or nothing.
  Async<std::string> make_directory(const CheckpointSet& checkpoint_set);
  [[nodiscard]] Result<std::string> check_domains(const CheckpointSet& checkpoint_set) const;
  Async<> describe_in_buffer(const CheckpointSet& checkpoint_set);
  Async<> find_sets();

  const stage::Context& staging_;
  fabric::Rpc& rpc_;
  client::Names& names_;
  const Assignment& assignment_;
  report::SaveLog saves_;
  std::map<std::string, SetCommitter> sets_;
};

}  // namespace cistern::checkpoint
