// The leader's part in checkpoints: a Series for each stream that the job has opened.
#pragma once

#include <map>

#include "bbd/checkpoint/series.hpp"

namespace cistern::checkpoint {

class Committer {
 public:
  Committer(const stage::Context& staging, fabric::Rpc& rpc, fs::Names& names,
            const Assignment& assignment);

  /// See Series.
  void note_job_end();
  /// At the job's end: drains the newest version of every stream in the buffer.
  Task<Outcome> finish(const std::string& redirect);
  [[nodiscard]] std::vector<CheckpointProgress> progress() const;
  [[nodiscard]] const report::SaveLog& saves() const { return saves_; }

 private:
  Async<std::string> begin(const BeginStream& request);
  Async<> part_stored(const PartStored& request);
  Async<> await_room(const AwaitRoom& request);
  Async<DrainNews> drain_state(const DrainState& request);

  Series& series_of(const Stream& stream);
  /// Its value is a warning, or nothing.
  Async<std::string> make_directory(const Stream& stream);
  [[nodiscard]] Result<std::string> check_domains(const Stream& stream) const;
  Async<> describe_in_buffer(const Stream& stream);
  Async<> find_streams();

  const stage::Context& staging_;
  fabric::Rpc& rpc_;
  fs::Names& names_;
  const Assignment& assignment_;
  report::SaveLog saves_;
  std::map<std::string, Series> series_;
};

}  // namespace cistern::checkpoint
