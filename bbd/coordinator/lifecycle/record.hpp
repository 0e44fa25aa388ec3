// The two inputs of every decision about a buffer: its Record, which the coordinator stores, and
// the Observations, which the coordinator gathers afresh for each decision.
//
// A buffer has one member (a metadata shard and a store) for each of its job's nodes. Member N
// starts on node N, so both have the same index, and runs elsewhere only after a failover. Member 0
// is the leader.
#pragma once

#include <algorithm>
#include <map>
#include <set>
#include <vector>

#include "common/control/report_protocol.hpp"

namespace cistern::coordinator {

/// The part of a record that only a persistent buffer has. Such a buffer's job id is 0.
struct Persistence {
  PersistentSpec spec;
  /// When the buffer fell idle, in seconds since 1970, or 0 while a job is attached.
  int64_t idle_since = 0;
  /// The job whose directive created the buffer, or 0 if bbctl did.
  uint32_t creator_job = 0;
};

/// All that the coordinator stores about one buffer. Fields are stored by position, so a new one
/// goes at the end.
struct Record {
  Job job;
  /// The secret by which the buffer's workers authenticate each other.
  Bytes key;
  /// What the nodes and workers should converge to.
  DesiredState desired;
  /// Each node's latest report. A node counts as gone until it joins.
  std::vector<NodeReport> nodes;
  /// The warnings that `bbctl status` shows, each once.
  std::vector<std::string> warnings;
  /// When the record was last written, in nanoseconds since 1970.
  int64_t changed_ns = 0;
  /// For each member, the replica holders that have all its journals, and so could take it over.
  std::vector<std::vector<NodeId>> failover_candidates{};
  /// The buffer is held because a node went missing. The drain is retried with the next epoch.
  bool awaits_node = false;
  /// Slurm's burst buffer plugin started the buffer and will wait for its drain, so the epilogs
  /// need not. It is set for a persistent buffer too.
  bool started_by_hook = false;
  /// The buffer was held for too long, and its data has been released.
  bool expired = false;
  /// Slurm's stage-out hook was answered with an error, so that it would not wait for this buffer.
  /// Slurm keeps the job until the coordinator ends its stage-out.
  bool hook_failed = false;
  std::optional<Persistence> persistence{};
  /// The persistent buffers that the job's directives have created. The job waits for them.
  std::vector<BufferId> created{};
  /// The job has been granted all the persistent buffers that it uses.
  bool attached = false;
  /// When the buffer reached each point in its life cycle.
  Timestamps timestamps{};
  /// Lines that have yet to reach the job's output. notices.hpp says how they get there.
  std::string pending_notices{};
  /// The outcome of the present drain attempt, once it has been queued as a notice.
  std::string announced_outcome{};
  /// No job waits for this buffer while it is held. Either its job has been requeued and goes on
  /// without it, or it waits for a node and has no destination to drain to.
  bool set_aside = false;
  /// The real paths of the plan's paths: all those that the leader has ever reported.
  std::vector<Alias> aliases{};
  /// All of the owner's groups. Empty for a persistent buffer.
  std::vector<uint32_t> groups{};
  /// The buffer was held only for files that no stage_out takes, after a job that did not succeed.
  /// So it needs nobody's attention, and leftovers.hpp may evict it for other jobs.
  bool evictable = false;
  /// The owner's home directory. Empty for a persistent buffer.
  std::string home{};
};

/// What a decision needs beside the record: the time, the scheduler's view of the job, which nodes
/// are alive, and the records of related buffers. Its pointers are valid for that decision only.
struct Observations {
  /// For each node, whether its bbd has not been heard from for a minute.
  std::vector<bool> silent;
  /// The scheduler says that this run of the job is over.
  bool job_ended = false;
  /// The job has ended, and any epilog that is still missing is not coming.
  bool epilogs_overdue = false;
  /// Buffers of jobs that have ended, and have yet to drain what this one needs.
  std::vector<const Record*> predecessors{};
  /// The buffer of the job that submitted this one, if that job still runs and will drain what this
  /// one needs.
  const Record* submitter = nullptr;
  /// The buffers of the job's earlier runs, oldest first.
  std::vector<const Record*> earlier_runs{};
  /// The job is to run again, or has done so.
  bool requeued = false;
  /// The job has ended, and not by exiting with 0.
  bool job_failed = false;
  /// The last attempt to write to the job's output failed, so nothing waits for the next.
  bool output_unreachable = false;
  /// The nodes that Slurm shows down. For a persistent buffer, the silent nodes are added.
  std::set<size_t> down{};
  /// The nodes whose bbd has missed a liveness probe. For a persistent buffer, the silent nodes are
  /// added.
  std::set<size_t> unresponsive{};
  /// Some node that has not been dropped is late with its next long poll.
  bool node_missing = false;
  /// The job was ended by scancel --hurry.
  bool hurried = false;
  /// The time, in seconds since 1970.
  int64_t now = 0;
  /// For how many seconds held data is kept, or 0 for ever.
  int64_t keep_held = 0;
  /// For how many seconds a persistent buffer may go unused, or 0 for ever.
  int64_t persistent_expiry = 0;
  /// For how many seconds after the job's end a missing node is waited for.
  int64_t node_wait = 0;
  /// How long the coordinator has been listening without a break, by a clock that cannot jump.
  int64_t listening_seconds = 0;
  /// A node that was long silent has just come back, and others may be about to.
  bool recovering = false;
  /// False while a persistent buffer should wait for a missing node rather than fail it over.
  bool may_drop_nodes = true;
  /// The persistent buffers that the job has created or uses.
  std::map<BufferId, const Record*> persistent_buffers{};
  /// For a job that is not attached yet, the jobs that use or wait for those persistent buffers.
  /// For a persistent buffer, the jobs that use or wait for it.
  std::vector<const Record*> attached_jobs{};

  /// After an outage of the coordinator, owners get a grace period to act on what would have
  /// expired: a day, or `ttl` seconds if that is shorter. Returns the seconds that are left of it.
  [[nodiscard]] int64_t grace_left(int64_t ttl) const {
    constexpr int64_t kDay = 24 * 3600L;
    return std::max<int64_t>(std::min(ttl, kDay) - listening_seconds, 0);
  }
};

/// Returns the node that runs a member: the member's own node, or else its failover target.
size_t host_of(const Record& record, size_t member);
/// Returns a member's latest report from the node that runs it, or an empty one if there is none.
/// A node's own member has the node's index, so this also gives the report of a node's own member.
const WorkerReport& member_report(const Record& record, size_t member);
/// Returns a node's failure domain. A node that names none is a domain of its own.
const std::string& domain_of(const Record& record, size_t node);

/// True if the buffer is released, and nothing of it is left on any node.
bool is_finished(const Record& record);

}  // namespace cistern::coordinator
