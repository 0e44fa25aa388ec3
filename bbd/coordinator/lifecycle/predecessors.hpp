// Which buffers must drain before a job starts. All of it is pure.
//
// A job follows its own earlier runs, the jobs that its --dependency names, and any ended job of
// the same user that writes where it reads. A job that still runs is waited for only by one that it
// submitted, so jobs that merely share a directory run side by side.
#pragma once

#include "bbd/coordinator/lifecycle/lifecycle.hpp"

namespace cistern::coordinator {

/// The jobs whose end a job has waited for, by the text of its --dependency.
class Dependencies {
 public:
  /// `array_task` is empty unless the job is a task of an array.
  Dependencies(std::string_view text, uint32_t uid, std::string name, std::string array_task);
  explicit Dependencies(const Job& job);

  /// Whether `writer` is the buffer of such a job, and has yet to drain.
  [[nodiscard]] bool include(const Record& writer) const;

 private:
  void add(std::string_view type, std::string_view job);

  uint32_t uid_;
  std::string name_;
  std::string array_task_;
  bool singleton_ = false;
  /// Each a job's id, a whole array's, or one task as "ARRAY_INDEX".
  std::set<std::string, std::less<>> jobs_;
  /// Arrays of which only the task with this job's index counts.
  std::set<std::string, std::less<>> corresponding_;
};

/// Whether `writer` has yet to drain to a place that `reader`, of the same user, stages in from.
bool feeds(const Record& writer, const Record& reader);
/// Whether `reader` may resume from checkpoints that `writer`, of the same user, has yet to drain.
bool precedes(const Record& writer, const Record& reader);
bool is_earlier_run(const Record& earlier, const Record& record);

/// A job may have been handed to it, and it has neither drained nor been set aside.
bool is_undrained(const Record& record);
bool is_set_aside(const Record& record);
/// For a held buffer. See Record::set_aside.
bool may_set_aside(const Record& record, const Observations& observed);

/// An error if the job `follower` must fail, since waiting will not bring it the output of
/// `earlier`. `stages_in` says that it reads where that one writes.
Status check_predecessor(const Record& earlier, uint32_t follower, bool stages_in);
/// The wait is bounded, since the submitter may in turn be waiting for this job.
bool awaits_submitter(const Record& record, const Observations& observed);

/// Adds those of a leader's aliases that the record lacks. True if there were any.
bool note_aliases(Record& record, const WorkerReport& leader);

}  // namespace cistern::coordinator
