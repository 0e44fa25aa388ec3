// What the plugin, bbctl, bbd, the coordinator and the workers say to each other about a buffer.
//
// Nothing here is an event. Nodes report their whole state and the coordinator answers with the
// whole of what should be, so any message may be repeated, and any party restarted.
#pragma once

#include "common/control/buffer_state.hpp"

namespace cistern {

// To a node's bbd. Those that reply with a bool are long polls: ask again until it is true.

/// Reserves and starts the job's buffer, if it has one. True once its tasks may start or must fail.
struct BeginJob {
  static constexpr std::string_view kName = "node.begin";
  using Reply = bool;
  BufferId id;
  uint32_t uid = 0;
  /// Its --bb-* options, carried as lines. They are the user's word, like its script.
  std::string options{};
  SubmissionInfo submission_info{};
  /// The job is known to need the coordinator, which is then given time to restart.
  bool waits_for_coordinator = true;
};

/// Empty if the job has no buffer. An error is the reason to fail its tasks, but for ENOTCONN,
/// which means that nobody could find out whether it wants one.
struct GetTaskSetup {
  static constexpr std::string_view kName = "node.attach";
  using Reply = std::optional<TaskSetup>;
  uint32_t job = 0;
};

/// For the doctor. bbd probes its devices, and opens the fabric with the limits and environment
/// that its workers get. Only for root does it take failed devices back, and use these settings.
struct ExamineNode {
  static constexpr std::string_view kName = "node.examine";
  using Reply = FabricUse;
  std::string provider;
  std::vector<std::string> interfaces;
};

/// Unmounts that run and earlier ones. True once the buffer is gone or held, or the site's patience
/// with its drain is spent.
struct EndJob {
  static constexpr std::string_view kName = "node.end";
  using Reply = bool;
  BufferId id;
};

struct ReportWorker {
  static constexpr std::string_view kName = "node.report";
  using Reply = Done;
  BufferId id;
  WorkerReport report;
  std::vector<WorkerReport> promoted_replicas{};
  std::optional<PackedTrace> trace{};
};

// To the coordinator. A worker sends AwaitDesiredState and RequestStagingGrant to its bbd.

/// Answers as GetTaskSetup does. For a job with no buffer, EAGAIN means that it depends on a job
/// which is still draining: ask again.
struct JoinBuffer {
  static constexpr std::string_view kName = "buffer.join";
  using Reply = std::optional<Assignment>;
  BufferId id;
  std::string node{};
  std::string options{};
  SubmissionInfo submission_info{};
};

struct ReportNode {
  static constexpr std::string_view kName = "buffer.report";
  using Reply = Done;
  BufferId id;
  NodeId node{};
  NodeReport report;
  std::optional<PackedTrace> trace{};
};

/// Answers when the orders differ from those seen, or after a long poll. The coordinator leaves the
/// members out if they have not changed.
struct AwaitDesiredState {
  static constexpr std::string_view kName = "buffer.orders";
  using Reply = DesiredState;
  BufferId id;
  NodeId node{};
  uint64_t seen_revision = 0;
  bool seen_job_over = false;
};

/// From a buffer's leader, while it moves data. One that wants no bytes only learns its share of
/// the streams, at once. EAGAIN means: ask again.
struct RequestStagingGrant {
  static constexpr std::string_view kName = "buffer.staging_turn";
  using Reply = StagingGrant;
  BufferId id;
  bool wants_bytes = false;
};

/// One job's buffers, oldest first, or else all unfinished ones that the caller may see.
struct ListBuffers {
  static constexpr std::string_view kName = "buffer.list";
  using Reply = std::vector<BufferStatus>;
  std::optional<uint32_t> job;
};

/// Like ListBuffers, but first waits a long poll for each of the job's buffers to be held or gone.
struct AwaitBuffers {
  static constexpr std::string_view kName = "buffer.await";
  using Reply = std::vector<BufferStatus>;
  uint32_t job = 0;
};

/// The caller's jobs from one run of sbatch that have ended, and whose buffers have yet to drain.
struct FindUndrained {
  static constexpr std::string_view kName = "buffer.undrained";
  using Reply = std::vector<uint32_t>;
  uint64_t submission = 0;
};

struct FileAccess {
  std::string address;
  /// See reading_key.
  Bytes key;
};

/// How to read the files of a job's buffer. EAGAIN while none of its workers serves.
struct GetFileAccess {
  static constexpr std::string_view kName = "buffer.files";
  using Reply = FileAccess;
  uint32_t job = 0;
  /// By default, the newest run that still has a buffer.
  std::optional<uint32_t> restart{};
};

struct RetryDrain {
  static constexpr std::string_view kName = "buffer.retry";
  using Reply = Done;
  uint32_t job = 0;
  Location redirect;
};

struct DiscardBuffer {
  static constexpr std::string_view kName = "buffer.discard";
  using Reply = Done;
  uint32_t job = 0;
};

}  // namespace cistern
