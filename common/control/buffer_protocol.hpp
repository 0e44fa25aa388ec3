// The requests that start, watch and end a job's buffer. They pass between the SPANK plugin, bbctl,
// each node's bbd, the coordinator and the workers. buffer_state.hpp describes what they carry.
//
// Control is by state and not by events. A node reports its whole state, and the coordinator
// answers with the whole desired state. So any message may be repeated, and any process restarted.
//
// A *long poll* is a request that the server holds until it has news, or for kLongPoll at most.
#pragma once

#include "common/control/buffer_state.hpp"

namespace cistern {

// Requests to a node's bbd. Those that reply with a bool are long polls: repeat them until it is
// true.

/// From the plugin's prolog hook. Reserves space for the job's buffer, if it has one, and starts
/// the worker. The reply is true once the job's tasks may start, or must fail.
struct BeginJob {
  static constexpr std::string_view kName = "node.begin";
  using Reply = bool;
  BufferId id;
  uint32_t uid = 0;
  /// The job's --bb-* options, as the lines of common/plan/options.hpp. They come from the user,
  /// and are no more trusted than the script.
  std::string options{};
  SubmissionInfo submission_info{};
  /// True if the job is known to need the coordinator, which is then given time to restart.
  bool waits_for_coordinator = true;
};

/// From the plugin, as a step starts. The reply is empty if the job has no buffer. An error is the
/// reason to fail the job's tasks, except ENOTCONN, which means that it could not be found out
/// whether the job wants a buffer.
struct GetTaskSetup {
  static constexpr std::string_view kName = "node.task_setup";
  using Reply = std::optional<TaskSetup>;
  uint32_t job = 0;
};

/// From `bbctl doctor`. bbd opens the fabric with the limits and environment that its workers get,
/// and replies with the result. Only for root does it also probe its devices, take failed ones back
/// into use, and try these fabric settings in place of its own.
struct ExamineNode {
  static constexpr std::string_view kName = "node.examine";
  using Reply = FabricUse;
  std::string provider;
  std::vector<std::string> interfaces;
};

/// From the plugin's epilog hook. Unmounts the buffers of that run and of the job's earlier runs.
/// The reply is true once the buffer is released or held, or Config::drain_wait has passed. It is
/// true at once if the epilog need not wait: see Assignment::started_by_hook.
struct EndJob {
  static constexpr std::string_view kName = "node.end";
  using Reply = bool;
  BufferId id;
};

/// From a worker. Gives the state of its own member, and of those that it has taken over.
struct ReportWorker {
  static constexpr std::string_view kName = "node.report";
  using Reply = Done;
  BufferId id;
  WorkerReport report;
  std::vector<WorkerReport> promoted_replicas{};
  std::optional<PackedTrace> trace{};
};

// Requests to the coordinator. A worker sends AwaitDesiredState and RequestStagingGrant to its bbd.

/// From a bbd. Asks for this node's part of the job's buffer. An empty reply and errors mean what
/// they do for GetTaskSetup. For a job with no buffer, EAGAIN means that it depends on a job which
/// is still draining: ask again.
struct JoinBuffer {
  static constexpr std::string_view kName = "buffer.join";
  using Reply = std::optional<Assignment>;
  BufferId id;
  /// The node's name in Slurm.
  std::string node{};
  std::string options{};
  SubmissionInfo submission_info{};
};

/// From a bbd. Replaces the coordinator's view of this node's part of the buffer.
struct ReportNode {
  static constexpr std::string_view kName = "buffer.report";
  using Reply = Done;
  BufferId id;
  NodeId node{};
  NodeReport report;
  std::optional<PackedTrace> trace{};
};

/// From a bbd or a worker. A long poll that is answered as soon as the desired state differs from
/// what the caller has seen. The coordinator leaves the members out if they have not changed.
struct AwaitDesiredState {
  static constexpr std::string_view kName = "buffer.desired_state";
  using Reply = DesiredState;
  BufferId id;
  NodeId node{};
  uint64_t seen_revision = 0;
  bool seen_job_over = false;
};

/// From a buffer's leader while it moves data, if the site limits all jobs' staging together. The
/// reply comes when the grant's time slice begins. EAGAIN means: ask again.
struct RequestStagingGrant {
  static constexpr std::string_view kName = "buffer.staging_grant";
  using Reply = StagingGrant;
  BufferId id;
  /// If false, the reply comes at once and serves only to learn the job's share of the streams.
  bool wants_bytes = false;
};

/// From bbctl. Lists the buffers of one job's runs, oldest first. With no job, it lists all
/// unfinished buffers that the caller may see.
struct ListBuffers {
  static constexpr std::string_view kName = "buffer.list";
  using Reply = std::vector<BufferStatus>;
  std::optional<uint32_t> job;
};

/// From bbctl. A long poll for all of the job's buffers to be settled, with the reply of
/// ListBuffers. Check BufferStatus::is_settled(), and repeat if need be.
struct AwaitBuffers {
  static constexpr std::string_view kName = "buffer.await";
  using Reply = std::vector<BufferStatus>;
  uint32_t job = 0;
};

/// From bbctl, at the end of `sbatch --wait`. Lists the caller's jobs from that run of sbatch which
/// have ended, and whose buffers have yet to drain.
struct FindUndrained {
  static constexpr std::string_view kName = "buffer.undrained";
  using Reply = std::vector<uint32_t>;
  /// The jobs' SubmissionInfo::submission.
  uint64_t submission = 0;
};

/// What a process outside the job needs to read the buffer's files from one of its workers.
struct FileAccess {
  /// The worker's HOST:PORT.
  std::string address;
  /// Authenticates the reader. fabric::reading_key derives it from the buffer's key.
  Bytes key;
};

/// From `bbctl ls` and `bbctl cp`, for the job's owner or root. EAGAIN while no worker is serving.
struct GetFileAccess {
  static constexpr std::string_view kName = "buffer.files";
  using Reply = FileAccess;
  uint32_t job = 0;
  /// Which run of the job. By default, the newest that still has a buffer.
  std::optional<uint32_t> restart{};
};

/// From `bbctl retry`. Starts another drain of the job's held buffers. EINVAL if it has none.
struct RetryDrain {
  static constexpr std::string_view kName = "buffer.retry";
  using Reply = Done;
  uint32_t job = 0;
  /// If not empty, the directory to drain under in place of the plan's destinations.
  Location redirect;
};

/// From `bbctl discard`. Deletes the data of the job's held buffers. EINVAL if it has none.
struct DiscardBuffer {
  static constexpr std::string_view kName = "buffer.discard";
  using Reply = Done;
  uint32_t job = 0;
};

}  // namespace cistern
