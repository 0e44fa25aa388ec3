// The control state of a buffer, which three kinds of process exchange:
//
//   - the *coordinator*, one for the cluster, which decides what should happen to each buffer;
//   - *bbd*, a root daemon on each node, which reserves space, mounts, and starts workers;
//   - a *worker*, one for each buffer on each node, which runs as the job's user and serves files.
//
// The coordinator reads a Job from Slurm, and gives each node an Assignment. From then on it
// publishes a DesiredState, to which the nodes and workers converge. They report back with a
// NodeReport and a WorkerReport. bbctl sees the result as a BufferStatus. The requests that carry
// all these are in buffer_protocol.hpp.
//
// A buffer has one *member* (a metadata shard and a store) for each node, which that node's worker
// runs. Member 0 is the *leader*, which directs staging. common/base/ids.hpp says more of these.
//
// Most of these structs are stored, so they may change only as common/encoding/tagged.hpp allows.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "common/base/bytes.hpp"
#include "common/base/ids.hpp"
#include "common/control/credentials.hpp"
#include "common/control/submission_info.hpp"
#include "common/plan/job_environment.hpp"
#include "common/plan/location.hpp"
#include "common/plan/plan.hpp"

namespace cistern {

inline constexpr const char* kDefaultRunDirectory = "/run/cistern";
inline constexpr const char* kNodeSocketName = "bbd.sock";

/// The steps of a buffer's life cycle. To *stage in* is to copy from backing storage (the site's
/// file system, or S3) into the buffer. To *drain* is to copy the job's results back.
enum class Phase : uint8_t {
  kStarting,   // The workers are starting.
  kStagingIn,  // All workers are serving, and the job's input is being copied in.
  kRunning,    // The job may use the buffer.
  kDraining,   // The job is over. Its last checkpoint and its stage-out are being copied.
  kHeld,       // Undrained data is kept until a retry succeeds, or it is discarded or expires.
  kReleased,   // The data is no longer needed, and the nodes delete it.
};

std::string_view to_string(Phase phase);

inline constexpr const char* kAllGpus = "all";

/// The resources that Slurm has given a job on one node.
struct NodeShare {
  /// The node's name in Slurm.
  std::string name;
  /// The job's cores on the node, numbered in topology order as Slurm does.
  std::vector<uint32_t> cores;
  /// The cores that the site keeps from all jobs, by Slurm's core specialisation.
  std::vector<uint32_t> specialised_cores{};
  /// The job's GPUs, each by NVML's index or by its UUID, or else the one entry kAllGpus.
  std::vector<std::string> gpus{};
};

/// One run of a job that wants a buffer, as the coordinator reads it from the scheduler.
struct Job {
  BufferId id;
  /// When the job was submitted. It tells two jobs apart when a job id is used again.
  int64_t submitted = 0;
  Owner owner;
  /// The job's nodes, indexed by NodeId.
  std::vector<NodeShare> nodes;
  /// The job's output file, to which Cistern appends *notices*: its messages to the user. Empty if
  /// the job has no batch script.
  std::string output;
  /// What the job's directives ask for, or why they cannot be honoured.
  Result<Plan> plan;
  /// What this job is called in messages to other jobs, such as "job 42".
  std::string title{};
  SubmissionInfo submission_info{};
  /// A hash of the batch script, by which jobs that run the same script are recognised.
  uint64_t script_digest = 0;
  /// True if the scheduler switches idle nodes off.
  bool saves_power = false;
};

/// Caps the load that one buffer's staging and draining together put on backing storage. An empty
/// field sets no limit.
struct StagingLimits {
  std::optional<uint64_t> bytes_per_second{};
  /// How many files, or file parts, may be in transfer at once.
  std::optional<uint32_t> streams{};
  /// True if the site also limits all jobs together. The leader then needs staging grants.
  bool is_shared = false;
};

/// The site's rate is handed out to jobs in time slices of this length.
inline constexpr std::chrono::milliseconds kStagingGrantTime{50};

/// One job's share of the limits that the site sets for all jobs together. The coordinator gives it
/// to the buffer's leader, in reply to RequestStagingGrant.
struct StagingGrant {
  /// How many bytes the job may move: what the site's rate allows in kStagingGrantTime.
  uint64_t bytes = 0;
  /// How many transfers the job may have under way at once.
  uint32_t streams = 0;
  /// How many jobs share the limits at present.
  uint32_t sharers = 0;
};

/// All that a node needs to run its part of a buffer. The coordinator gives it to the node's bbd,
/// which keeps it in its ledger and passes it to the worker.
struct Assignment {
  BufferId id;
  Owner owner;
  Plan plan;
  /// The member that this node runs.
  NodeId node{};
  uint32_t node_count = 0;
  NodeShare share;
  /// A copy of Job::output.
  std::string output;
  /// The secret by which the buffer's workers authenticate each other.
  Bytes key;
  /// A copy of Job::title.
  std::string title{};
  /// True if Slurm's burst buffer plugin started the buffer. That plugin then waits for the drain,
  /// so the epilog need not.
  bool started_by_hook = false;
  /// Unused. It stays because fields are stored by position.
  uint64_t keep_held_seconds = 0;
  StagingLimits staging{};
  /// True if the workers keep traces for `bbctl report`.
  bool measured = false;
  /// The owner's groups and home directory, as the coordinator knows them: with nss_slurm, a node
  /// knows users only inside a step. If they are empty, as for a persistent buffer, the node looks
  /// them up.
  std::vector<uint32_t> groups{};
  std::string home{};
  /// A copy of Job::saves_power.
  bool saves_power = false;
};

/// What all members need to know about one member.
struct MemberInfo {
  /// The fabric address of the member's present *incarnation*: the process that runs it now.
  Bytes address;
  /// The epoch in which that incarnation began. Messages from before it are from a dead process.
  Epoch since{};
  /// The epoch in which the member last lost its unsynced data, by a reboot or a failover.
  Epoch intact_since{};
  /// Identifies the node that runs the member and that node's boot, to detect either change.
  uint64_t boot = 0;
  /// Set once the member's own node has been dropped. It names the node whose worker has taken the
  /// member over, from the replicas that it held.
  std::optional<NodeId> failover_target{};
  /// The member's *replica holders*: the nodes that keep replicas of its journals and protected
  /// data.
  std::vector<NodeId> replica_set{};
  /// A hash of the failure domain. It is equal for members whose nodes may fail together.
  uint64_t domain = 0;
  /// True if the node's device has been found failing. The member then takes no new data and holds
  /// no replicas. That is permanent, since the replicas that it has fall out of date.
  bool retired = false;

  /// True if this member's node can be a replica holder for others.
  [[nodiscard]] bool holds_replicas() const { return !failover_target && !retired; }
};

/// Where every member of a buffer runs. The coordinator numbers each version of it with an *epoch*.
struct Membership {
  /// 0 until every worker has reported its address.
  Epoch epoch{};
  /// Indexed by NodeId.
  std::vector<MemberInfo> members;

  [[nodiscard]] std::optional<NodeId> failover_target_of(NodeId node) const {
    return raw(node) < members.size() ? members[raw(node)].failover_target : std::nullopt;
  }
};

/// A job's worker in its role as a client of a *persistent buffer*, which is a buffer that outlives
/// jobs. The client is not one of that buffer's members.
struct ExternalClient {
  /// The client's id. Each process gets its own, above those of the members and of all earlier
  /// clients.
  NodeId node{};
  /// The fabric address that the worker uses for this persistent buffer.
  Bytes address;
  /// The buffer of the job that the worker belongs to.
  BufferId job{};
  /// False if the job has attached the persistent buffer read-only.
  bool writes = false;
  /// The job's user, for permission checks. Empty for the persistent buffer's owner, who is exempt
  /// from them.
  std::optional<Credentials> user{};
};

/// External clients have the ids above this one.
inline constexpr NodeId kExternalIdBase{1U << 20};
constexpr bool is_external(NodeId node) { return node > kExternalIdBase; }

/// The clients that a persistent buffer's members may serve. A client that is taken off the list is
/// fenced off.
struct ExternalClientList {
  /// The highest id that has been issued to a client.
  NodeId newest = kExternalIdBase;
  std::vector<ExternalClient> external_clients{};
};

/// What one worker needs to connect to a persistent buffer as an external client.
struct ClientCredential {
  /// The worker's id as a client.
  NodeId node{};
  /// The worker's fabric address, for which this credential was issued.
  Bytes address;
  /// The client's own key, which the members can derive from theirs.
  Bytes key;
  /// A copy of ExternalClient::user.
  std::optional<Credentials> user{};
};

/// What a job's workers need to know of a persistent buffer that the job has attached.
struct Attachment {
  /// The persistent buffer. The next three fields describe it too.
  BufferId buffer{};
  uint64_t bytes_per_node = 0;
  Protection protection = Protection::kNone;
  Membership membership{};
  /// The credentials of the job's workers. Each worker finds its own by its address.
  std::vector<ClientCredential> credentials{};
};

/// What the coordinator says should be true of a buffer. Nodes and workers long-poll for it, and
/// converge to it.
struct DesiredState {
  /// Grows with each change, from 1.
  uint64_t revision = 0;
  Phase phase = Phase::kStarting;
  Membership membership;
  /// True if the job is over on this node, or on all, whether or not an epilog said so.
  bool job_over = false;
  /// Numbers the drains from 1, and is 0 before the first. Each retry raises it.
  uint32_t drain_attempt = 0;
  /// If not empty, the drain goes under this directory and not to the plan's destinations.
  Location redirect;
  /// Why the buffer did not start, or did not drain.
  std::string failure;
  /// When a held buffer's data expires, in seconds since 1970, or 0 if no expiry is set.
  int64_t expires_at = 0;
  /// For a persistent buffer, the clients that it may serve.
  ExternalClientList external_clients{};
  /// One entry for each of the plan's volumes, in the same order.
  std::vector<Attachment> attachments{};
  /// The notices that are known before the job starts, with which its output begins.
  std::string opening{};
};

/// Returns where `destination` goes if the drain is redirected, or `destination` itself if
/// `redirect` is empty. Its whole path is kept under `redirect`, so that no two can collide.
inline Location redirected(const Location& destination, const Location& redirect) {
  if (redirect.empty()) return destination;
  return redirect.with_suffix(
      destination.in_object_store() ? "/s3/" + destination.bucket_and_names() : destination.text());
}

/// Returns a message that tells the owner of a held buffer what to do. `job` is how to name the job
/// to bbctl. `expires_at` is the expiry in seconds since 1970, or 0 if there is none.
std::string advice_on_held_data(const std::string& job, int64_t expires_at = 0);
/// Returns such a message for a failed job's *leftovers*: the files that no stage_out took.
std::string advice_on_leftovers(const std::string& job);

/// The result of a stage-in or a drain, or of a part of one.
struct Outcome {
  /// Empty on success; otherwise a line for each thing that failed.
  std::string failure;
  std::vector<std::string> warnings;
  /// True if a stage_out with missing=warn has found nothing to copy.
  bool found_nothing = false;
  /// Set only after that: a few words on the files that would be lost with the buffer, if any.
  std::string leftovers{};

  /// Merges `other` into this. It keeps only the first of many messages, so that a report always
  /// fits in a frame.
  void add(const Outcome& other);
};

/// How far the saves of one checkpoint have come.
struct CheckpointProgress {
  std::string name;
  /// The newest version that is complete in the buffer.
  std::optional<int64_t> committed;
  /// The newest version that is on backing storage.
  std::optional<int64_t> drained;
};

/// How much staging has copied in one direction.
struct Moved {
  uint64_t bytes = 0;
  uint64_t files = 0;
};

/// A member's counters, for `bbctl status` and the metrics, or their sum over several members.
struct Usage {
  uint64_t used_bytes = 0;
  Moved staged_in{};
  Moved drained{};
  /// Bytes read from other nodes' memory by RMA.
  uint64_t fetched_bytes = 0;
  /// Requests of any kind sent to other nodes.
  uint64_t remote_requests = 0;
  /// Requests served by the member's shard, including those from its own node.
  uint64_t metadata_requests = 0;
  std::vector<CheckpointProgress> checkpoints;
  /// Damaged blocks that have been repaired from replicas or parity.
  uint64_t repaired_blocks = 0;
  /// Protected bytes that have yet to be replicated or rebuilt.
  uint64_t exposed_bytes = 0;
  /// Protected bytes that have parity in place of replicas.
  uint64_t striped_bytes = 0;
  /// Requests from the kernel for datasets and other read-only volumes.
  uint64_t dataset_requests = 0;
  /// Checkpoint bytes that the ranks on this node have handed over.
  uint64_t saved_bytes = 0;
  /// The highest `used_bytes` since the worker started.
  uint64_t peak_bytes = 0;
  /// How many lanes the worker has, and for how long its event loop has been busy.
  uint64_t lanes = 0;
  uint64_t loop_ns = 0;

  void add(const Usage& other);
};

/// A location that the plan names, and where it leads once symbolic links are resolved. The
/// coordinator uses these to tell when two jobs mean the same files.
struct Alias {
  Location path;
  Location real_path;

  bool operator==(const Alias&) const = default;
};

/// Which networks a worker uses to reach its peers.
struct FabricUse {
  /// Describes the *rails*, which are the worker's endpoints, one on each interface. An example is
  /// "verbs;ofi_rxm on mlx5_0, tcp;ofi_rxm on eth0 as a fallback".
  std::string rails{};
  /// The libfabric provider of the first rail.
  std::string provider{};
  /// Set if the node has RDMA that it should have used and could not. Says why, and what to do.
  std::string unused_rdma{};
};

/// The whole state of one member, as its worker reports it to bbd.
struct WorkerReport {
  /// The member's fabric address. Empty until it has one.
  Bytes address;
  /// Why the member cannot run. Empty if it can.
  std::string failure;
  /// True once the member has joined its peers, and answers the job's calls.
  bool serving = false;
  /// True once the job is over on this node, and all that it wrote is stored.
  bool quiesced = false;
  /// How the stage-in went, once it has ended. Only the leader reports this and the drain.
  std::optional<Outcome> stage_in;
  /// The last DesiredState::drain_attempt that has ended. `drain` says how it went.
  uint32_t drained_attempt = 0;
  Outcome drain;
  Usage usage;
  /// The member that this report is about.
  NodeId node{};
  /// A hash of the kernel's boot id. It differs between machines, and after a reboot.
  uint64_t boot = 0;
  /// True if the cause of `failure` is that the member's journals are gone or damaged.
  bool device_lost = false;
  /// The replica holders that have all of this member's journals, and so could take it over.
  std::vector<NodeId> failover_candidates{};
  /// For each of the plan's volumes, the worker's address as an external client of that volume.
  std::vector<Bytes> external_client_addresses{};
  /// Only the leader reports these, since resolving paths needs the user's rights.
  std::vector<Alias> aliases{};
  /// Warnings for the job's output, beside those of the stage-in and the drain.
  std::vector<std::string> warnings{};
  /// The HOST:PORT at which the buffer's owner can read its files. Empty until the member serves.
  std::string files_address{};
  FabricUse fabric{};
  /// True if the member is retired and cannot write its journals, and a failover would lose
  /// nothing.
  bool device_unwritable = false;
};

/// The whole state of one node's part of a buffer, as its bbd reports it to the coordinator.
struct NodeReport {
  /// The latest report on the node's own member. Empty before the first.
  std::optional<WorkerReport> worker;
  uint32_t worker_pid = 0;
  /// The CPUs that the worker is pinned to, by the kernel's numbers. Empty if it is not pinned.
  std::vector<uint32_t> worker_cpus;
  /// Why the node cannot run its part of the buffer. Empty if it can.
  std::string failure;
  /// True once the job is over on this node.
  bool ended = false;
  /// True if nothing of the buffer is on the node.
  bool gone = false;
  /// The site's name for the nodes that may fail together with this one. Empty if there are none.
  std::string failure_domain{};
  /// Reports on the lost members that this node has taken over.
  std::vector<WorkerReport> promoted_replicas{};
  /// Why the buffer is still waiting for space on this node. Empty if it is not waiting.
  std::string wait_reason{};
  /// True if the cause of `failure` is the node's device, so that the job may do better on other
  /// nodes.
  bool device_failed = false;
  /// True if bbd has found a fault in the device since the buffer started.
  bool device_failing = false;
};

/// An encoded report::Trace, which the daemons pass on unread. It travels beside a node's report
/// and not in it, so that a buffer's record does not grow by it.
struct PackedTrace {
  static constexpr size_t kMaxBytes = 80 * kKiB;

  /// When the trace began, in nanoseconds since 1970. It tells one worker process from the next.
  int64_t began_ns = 0;
  Bytes body;
};

/// One node's entry in a BufferStatus.
struct NodeStatus {
  std::string name;
  NodeReport report;
  /// If this node has been dropped, the name of the node that has taken its member over.
  std::string failover_target{};
  /// True if the node's bbd has not been heard from for a minute.
  bool silent = false;

  /// Returns the usage of all members that the node runs, including those that it has taken over.
  [[nodiscard]] Usage usage() const;
  /// True if the buffer has space reserved on this node.
  [[nodiscard]] bool holds_data() const {
    return !report.gone && failover_target.empty() && report.wait_reason.empty();
  }
};

/// A buffer as the coordinator shows it to bbctl.
struct BufferStatus {
  BufferId id;
  /// The buffer's owner.
  uint32_t uid = 0;
  Phase phase = Phase::kStarting;
  uint64_t bytes_per_node = 0;
  /// Why the buffer did not start, or did not drain.
  std::string failure;
  std::vector<std::string> warnings;
  std::vector<NodeStatus> nodes;
  /// When a held buffer's data expires, in seconds since 1970, or 0 if no expiry is set.
  int64_t expires_at = 0;
  /// True if the buffer is held because a node was lost, and no job waits for it any longer.
  bool written_off = false;
  /// True if the buffer is held only for a failed job's leftovers. It is then evicted as soon as
  /// another job needs the space.
  bool kept = false;

  [[nodiscard]] Usage total_usage() const;
  /// True if nothing more will happen to the buffer unless its owner asks: it is held, or is gone
  /// from every node that can be reached.
  [[nodiscard]] bool is_settled() const;
};

/// What the plugin needs from bbd to start a job's tasks on that node.
struct TaskSetup {
  /// The environment variables to set, such as BB_JOB.
  std::vector<Variable> variables;
  /// The CPUs that the worker is pinned to, which tasks must keep off. Empty if it is not pinned.
  std::vector<uint32_t> worker_cpus{};
  /// The job's other CPUs on the node.
  std::vector<uint32_t> task_cpus{};
  /// A copy of DesiredState::opening. The job's first task prints it.
  std::string opening{};
  /// True if the job has a batch script, which is then its first task.
  bool has_script = false;
  /// The path of the interception library, if the tasks are to preload it.
  std::string preload{};
};

}  // namespace cistern
