// A buffer's life as a pure function: from what its nodes report to what they should do.
#pragma once

#include <vector>

#include <map>
#include <set>

#include "common/control/report_protocol.hpp"

namespace cistern::coordinator {

/// What a persistent buffer has beside a job's. Its job's number is 0.
struct Persistence {
  PersistentSpec spec;
  /// In seconds since 1970, and 0 while a job has it.
  int64_t idle_since = 0;
  /// The job that made it, if one did.
  uint32_t maker = 0;
};

/// All that the coordinator keeps about one buffer.
struct Record {
  Job job;
  Bytes key;
  DesiredState desired;
  /// A node counts as gone until it joins.
  std::vector<NodeReport> nodes;
  std::vector<std::string> warnings;
  /// When it was last written.
  int64_t changed_ns = 0;
  /// For each member, the partners that could stand in for it.
  std::vector<std::vector<NodeId>> failover_candidates{};
  /// It is held since a node went missing, and the drain is tried again with the next epoch.
  bool awaits_node = false;
  /// See Assignment.
  bool started_by_hook = false;
  bool expired = false;
  /// Slurm's stage-out hook was told not to wait for it.
  bool hook_failed = false;
  std::optional<Persistence> persistence{};
  /// The persistent buffers that its job has made, and waits for.
  std::vector<BufferId> created{};
  /// It has had its turn at those that it visits.
  bool attached = false;
  Moments moments{};
  /// Lines that have yet to reach the job's output. See notices.hpp.
  std::string untold{};
  /// The failure of the present drain attempt, once it is among those lines.
  std::string announced{};
  /// While it is held, no job waits for it: its job has been requeued and goes on without it, or it
  /// waits for a node and has no destination.
  bool set_aside = false;
  /// All that its leader has reported.
  std::vector<Alias> aliases{};
  /// All of its user's groups, unless it is a persistent buffer.
  std::vector<uint32_t> groups{};
  /// All that it was held for is files that no stage_out takes, and its job did not succeed. So it
  /// needs nobody's attention, and gives way to other jobs. See leftovers.hpp.
  bool evictable = false;
  std::string home{};
};

/// What time and the scheduler add to the reports.
struct Observations {
  /// For each node, whether it has not been heard from for too long.
  std::vector<bool> silent;
  /// The scheduler says that this run of the job is over.
  bool job_ended = false;
  /// It said so long enough ago that any epilog still missing is not coming.
  bool epilogs_overdue = false;
  /// Buffers of jobs that have ended, and have yet to drain what this one needs.
  std::vector<const Record*> predecessors{};
  /// The buffer of the job that submitted this one, if it still runs and will drain what this
  /// needs.
  const Record* submitter = nullptr;
  /// The buffers of the job's earlier runs, oldest first.
  std::vector<const Record*> earlier_runs{};
  /// The job is to run again, or has done so.
  bool requeued = false;
  /// It has ended, and not by exiting with 0.
  bool job_failed = false;
  /// The last attempt to write to the job's output failed, so nothing waits for the next.
  bool output_unreachable = false;
  /// The nodes that Slurm shows down, and those whose bbd has missed a roll call.
  std::set<size_t> down{};
  std::set<size_t> unresponsive{};
  /// Some node that has not been dropped is late with its word.
  bool node_missing = false;
  /// The job was ended by scancel --hurry.
  bool hurried = false;
  /// In seconds: since 1970, and for how long held data is kept, or 0 for ever.
  int64_t now = 0;
  int64_t keep_held = 0;
  /// For how long a persistent buffer may go unused, likewise.
  int64_t expiry = 0;
  /// For how long after the job's end a missing node is waited for, in seconds.
  int64_t node_wait = 0;
  /// In seconds, by a clock that cannot jump: how long the coordinator has been listening.
  int64_t listened = 0;
  /// A node that was long silent has just come back, and others may be about to.
  bool recovering = false;
  bool may_drop_nodes = true;
  /// The persistent buffers that a job's has to do with.
  std::map<BufferId, const Record*> hosts{};
  /// The jobs' buffers that visit those or, for a persistent one, itself.
  std::vector<const Record*> attached_jobs{};

  /// After an outage, owners get a day to act on what would have expired, or else one more `term`.
  /// Returns the seconds that are left of that.
  [[nodiscard]] int64_t grace_left(int64_t term) const {
    constexpr int64_t kDay = 24 * 3600L;
    return std::max<int64_t>(std::min(term, kDay) - listened, 0);
  }
};

/// A job whose directives cannot be honoured starts out released, with the reason as its failure.
Record new_record(Job job, Bytes key);

/// Takes every step that is now due, and raises the revision if the orders changed.
void advance(Record& record, const Observations& observed);

/// Dates the points in its life that it has newly reached.
void note_moments(Record& record, bool job_ended, int64_t now_ns);

/// These two apply to a held buffer.
void retry(Record& record, const std::string& redirect);
void discard(Record& record);

/// Whether it would go on without a node that turned out to be lost.
bool can_drop_nodes(const Record& record);

/// It is released, and nothing of it is left on any node.
bool is_finished(const Record& record);

BufferStatus status_of(const Record& record);

}  // namespace cistern::coordinator
