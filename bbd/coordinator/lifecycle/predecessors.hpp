// The rules for which buffers must drain before a job starts. All the functions are pure.
//
// A job follows its own earlier runs, the jobs that its --dependency names, and any ended job of
// the same user that writes where it reads. A job that still runs is waited for only by one that it
// submitted, so jobs that merely share a directory run side by side.
#pragma once

#include <set>

#include "bbd/coordinator/lifecycle/record.hpp"

namespace cistern::coordinator {

/// The jobs whose end a job has waited for, parsed from the text of its --dependency.
class Dependencies {
 public:
  /// `uid` and `name` are the dependent job's, for "singleton". `array_task` is that job's index,
  /// and is empty unless it is a task of an array.
  Dependencies(std::string_view text, uint32_t uid, std::string name, std::string array_task);
  explicit Dependencies(const Job& job);

  /// True if `writer` is the buffer of one of those jobs, and has output that has yet to drain.
  [[nodiscard]] bool include(const Record& writer) const;

 private:
  void add(std::string_view type, std::string_view job);

  uint32_t uid_;
  std::string name_;
  std::string array_task_;
  bool singleton_ = false;
  /// Each entry is a job's id, a whole array's id, or one task as "ARRAY_INDEX".
  std::set<std::string, std::less<>> jobs_;
  /// The arrays named by "aftercorr", of which only the task with this job's index counts.
  std::set<std::string, std::less<>> corresponding_;
};

/// True if `writer` has yet to drain to a path that `reader`, of the same user, stages in from.
bool has_input_for(const Record& writer, const Record& reader);
/// True if `reader` may resume from checkpoints that `writer`, of the same user, has yet to drain.
bool has_checkpoints_for(const Record& writer, const Record& reader);
/// True if `earlier` belongs to the same job as `record`, at a lower restart count.
bool is_earlier_run(const Record& earlier, const Record& record);

/// True if a job may have written to the buffer, and it has neither drained nor been set aside.
/// Always false for a persistent buffer.
bool is_undrained(const Record& record);
/// True if the buffer is held, but no job waits for it.
bool is_set_aside(const Record& record);
/// True if jobs should stop waiting for a held buffer, because its job has been requeued. A buffer
/// that waits for a node is set aside only after `node_wait`, and then also if it has no
/// destination.
bool may_set_aside(const Record& record, const Observations& observed);

/// Returns ESTALE if the job `follower` must fail, because `earlier` is held and waiting will not
/// bring its output. `stages_in` says that the follower reads where `earlier` writes.
Status check_predecessor(const Record& earlier, uint32_t follower, bool stages_in);
/// True while a job should wait for the running job that submitted it. The wait is bounded, since
/// the submitter may in turn be waiting for this job.
bool awaits_submitter(const Record& record, const Observations& observed);

/// Adds to the record those of a leader's aliases that it lacks. Returns true if there were any.
bool merge_aliases(Record& record, const WorkerReport& leader);

}  // namespace cistern::coordinator
