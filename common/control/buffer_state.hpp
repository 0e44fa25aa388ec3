// A buffer's state as its parties see it: what the job asked for, what the coordinator orders, and
// what the nodes report. The requests that carry these are in buffer_protocol.hpp.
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

enum class Phase : uint8_t {
  kForming,    // Workers are starting.
  kStagingIn,  // They have met, and are filling the buffer.
  kRunning,    // The job has it.
  kDraining,   // The job is over; its last checkpoint and its stage-out are being copied.
  kHeld,       // That failed. The data stays until a retry succeeds or its owner discards it.
  kReleased,   // Nothing more is owed; the nodes clean up.
};

std::string_view to_string(Phase phase);

inline constexpr const char* kAllGpus = "all";

struct NodeShare {
  std::string name;
  /// The job's cores on the node, numbered in topology order as Slurm does.
  std::vector<uint32_t> cores;
  /// Those that the site keeps from all jobs.
  std::vector<uint32_t> specialised_cores{};
  /// The job's, each by NVML's index or by its UUID, or else kAllGpus.
  std::vector<std::string> gpus{};
};

/// A job that wants a buffer, as the scheduler knows it.
struct Job {
  BufferId id;
  /// Tells two jobs apart when a job id is used again.
  int64_t submitted = 0;
  Owner owner;
  std::vector<NodeShare> nodes;
  /// The file to which notices are appended; empty if the job has no batch script.
  std::string output;
  /// The error is why the directives cannot be honoured.
  Result<Plan> plan;
  /// What it is called in messages to other jobs: "job 42".
  std::string title{};
  SubmissionInfo submission_info{};
  /// The same for jobs that run the same batch script.
  uint64_t script_digest = 0;
  /// The scheduler switches idle nodes off.
  bool saves_power = false;
};

/// What all of one buffer's staging and draining together may ask of backing storage.
struct StagingLimits {
  std::optional<uint64_t> bytes_per_second{};
  /// Files, or parts of files, under way at once.
  std::optional<uint32_t> streams{};
  /// The site has limits for all jobs together too. See RequestStagingGrant.
  bool is_shared = false;
};

inline constexpr std::chrono::milliseconds kStagingGrantTime{50};

/// A job's part of the site's limits.
struct StagingGrant {
  /// What the site's rate allows in kStagingGrantTime.
  uint64_t bytes = 0;
  uint32_t streams = 0;
  /// How many jobs are taking turns.
  uint32_t sharers = 0;
};

/// One node's part of a buffer.
struct Assignment {
  BufferId id;
  Owner owner;
  Plan plan;
  NodeId node{};
  uint32_t node_count = 0;
  NodeShare share;
  std::string output;
  /// The secret by which the buffer's workers know each other.
  Bytes key;
  std::string title{};
  /// Slurm's burst buffer plugin has started it and will wait for its drain, so no epilog need.
  bool started_by_hook = false;
  /// Unused, but stored fields keep their places.
  uint64_t keep_held_seconds = 0;
  StagingLimits staging{};
  /// Its workers keep traces, for `bbctl report`.
  bool measured = false;
  /// The owner's, as the coordinator knows them: with nss_slurm, a node knows users only inside a
  /// step. Where they are empty, as for a persistent buffer, the node looks them up.
  std::vector<uint32_t> groups{};
  std::string home{};
  /// See Job.
  bool saves_power = false;
};

struct MemberInfo {
  Bytes address;
  /// The epoch in which this worker process joined. What it sent before is a dead process's.
  Epoch since{};
  /// The epoch in which a reboot or an heir last took from it what it had not synced.
  Epoch intact_since{};
  uint64_t boot = 0;
  /// Its node has been dropped, and this one's worker stands in for it, from the copies there.
  std::optional<NodeId> failover_target{};
  /// The nodes that keep its copies.
  std::vector<NodeId> replica_set{};
  /// The same for members whose nodes may fail together.
  uint64_t domain = 0;
  /// Its node's device has been found failing. It takes no new data and keeps no copies, and stays
  /// so, since the copies that it has are then out of date.
  bool retired = false;

  [[nodiscard]] bool holds_replicas() const { return !failover_target && !retired; }
};

struct Membership {
  Epoch epoch{};
  std::vector<MemberInfo> members;

  [[nodiscard]] std::optional<NodeId> failover_target_of(NodeId node) const {
    return raw(node) < members.size() ? members[raw(node)].failover_target : std::nullopt;
  }
};

/// A job's worker, as a client of a persistent buffer. Each process has a number of its own, above
/// those of the members and of all earlier guests.
struct ExternalClient {
  NodeId node{};
  Bytes address;
  BufferId job{};
  bool writes = false;
  /// The job's user, unless that is the buffer's owner, whom no file's permissions bind.
  std::optional<Credentials> user{};
};

inline constexpr NodeId kExternalIdBase{1U << 20};
constexpr bool is_external(NodeId node) { return node > kExternalIdBase; }

struct ExternalClientList {
  NodeId newest = kExternalIdBase;
  std::vector<ExternalClient> external_clients{};
};

/// What the worker at an address needs to be a guest.
struct ClientCredential {
  NodeId node{};
  Bytes address;
  Bytes key;
  /// See ExternalClient.
  std::optional<Credentials> user{};
};

/// A job's attachment to a persistent buffer.
struct Attachment {
  BufferId buffer{};
  uint64_t bytes_per_node = 0;
  Protection protection = Protection::kNone;
  Membership membership{};
  std::vector<ClientCredential> credentials{};
};

/// What should be true of a buffer.
struct DesiredState {
  uint64_t revision = 0;
  Phase phase = Phase::kForming;
  Membership membership;
  /// The job is over on this node, or on all, whether or not an epilog said so.
  bool job_over = false;
  /// Counts drains, from 1.
  uint32_t drain_attempt = 0;
  /// If not empty, the drain goes under this directory and not to the plan's destinations.
  Location redirect;
  /// Why the buffer did not start, or did not drain.
  std::string failure;
  /// When the data of a failed drain expires, in seconds since 1970, or 0 if that is not settled.
  int64_t kept_until = 0;
  /// Of a persistent buffer.
  ExternalClientList external_clients{};
  /// One for each of the plan's volumes.
  std::vector<Attachment> attachments{};
  /// The notices with which the job's output begins.
  std::string opening{};
};

/// Where a destination goes under a redirection: at its whole path, so that no two can collide.
inline Location redirected(const Location& destination, const Location& redirect) {
  if (redirect.empty()) return destination;
  return redirect.with_suffix(
      destination.in_object_store() ? "/s3/" + destination.bucket_and_names() : destination.text());
}

/// What the owner of a held buffer can do, and by when: in seconds since 1970, or 0 for any time.
/// `job` is how bbctl knows it.
std::string advice_on_held_data(const std::string& job, int64_t kept_until = 0);
/// The same for a failed job's leftovers.
std::string advice_on_leftovers(const std::string& job);

struct Outcome {
  /// Empty on success; otherwise a line for each thing that failed.
  std::string failure;
  std::vector<std::string> warnings;
  /// A stage_out with missing=warn has found nothing to copy.
  bool found_nothing = false;
  /// After that: the files that would be lost with the buffer, in a few words, if there are any.
  std::string leftovers{};

  /// Keeps only the first of many messages, so that a report always fits in a frame.
  void add(const Outcome& other);
};

struct CheckpointProgress {
  std::string name;
  std::optional<int64_t> committed;
  std::optional<int64_t> drained;
};

struct Moved {
  uint64_t bytes = 0;
  uint64_t files = 0;
};

struct Usage {
  uint64_t used_bytes = 0;
  Moved staged_in{};
  Moved drained{};
  /// Read from other nodes' memory by RMA.
  uint64_t fetched_bytes = 0;
  /// Made of other nodes, of any kind.
  uint64_t remote_requests = 0;
  /// Served by this node's shard, its own included.
  uint64_t metadata_requests = 0;
  std::vector<CheckpointProgress> checkpoints;
  uint64_t repaired_blocks = 0;
  /// Of protected data, those that have yet to be copied, or rebuilt.
  uint64_t exposed_bytes = 0;
  /// And those that parity protects in place of copies.
  uint64_t striped_bytes = 0;
  /// From the kernel, for datasets and other sealed mounts.
  uint64_t dataset_requests = 0;
  /// Handed over by ranks on this node.
  uint64_t saved_bytes = 0;
  /// The most that has been used since the worker started.
  uint64_t peak_bytes = 0;

  void add(const Usage& other);
};

/// A place in the plan, and where its symbolic links lead.
struct Alias {
  Location path;
  Location real_path;

  bool operator==(const Alias&) const = default;
};

/// How a worker reaches its peers.
struct FabricUse {
  /// As in "verbs;ofi_rxm on mlx5_0, tcp;ofi_rxm on eth0 as a fallback".
  std::string rails{};
  /// That of the first.
  std::string provider{};
  /// If the node has RDMA that it should have used and could not: why, and what to do.
  std::string unused_rdma{};
};

struct WorkerReport {
  Bytes address;
  /// Why the worker cannot run.
  std::string failure;
  /// It has joined its peers, and answers the job's calls.
  bool serving = false;
  /// The job is over here, and all that it wrote is stored.
  bool quiesced = false;
  /// From the leader only, like the drain's.
  std::optional<Outcome> stage_in;
  uint32_t drained_attempt = 0;
  Outcome drain;
  Usage usage;
  /// Which member it speaks for.
  NodeId node{};
  /// Differs between machines, and after a reboot.
  uint64_t boot = 0;
  /// Its failure is that its journals are gone or damaged.
  bool device_lost = false;
  /// The partners that have enough of it to stand in.
  std::vector<NodeId> failover_candidates{};
  /// For each of the plan's volumes, its address as a guest of that.
  std::vector<Bytes> external_client_addresses{};
  /// From the leader only, which can resolve paths with the user's rights.
  std::vector<Alias> aliases{};
  /// For the job's output, beside those of the stage-in and the drain.
  std::vector<std::string> warnings{};
  /// HOST:PORT, at which the buffer's owner can read its files. Empty until it serves.
  std::string files_address{};
  FabricUse fabric{};
  /// It is retired and cannot write its journals, and an heir would have all that it has.
  bool needs_failover = false;
};

struct NodeReport {
  std::optional<WorkerReport> worker;
  uint32_t worker_pid = 0;
  /// The kernel's numbers. Empty if the worker is not pinned.
  std::vector<uint32_t> worker_cpus;
  /// Why the node cannot play its part.
  std::string failure;
  /// The job is over on this node.
  bool ended = false;
  /// Nothing of the buffer is left on the node.
  bool gone = false;
  std::string failure_domain{};
  /// Of the lost members whose heir it is.
  std::vector<WorkerReport> promoted_replicas{};
  /// Why it has no room yet.
  std::string delay{};
  /// Its failure is its device's, so the job may do better on other nodes.
  bool device_failed = false;
  /// bbd has found fault with the device since the buffer came.
  bool device_failing = false;
};

/// An encoded report::Trace, which the daemons pass on unread. It travels beside a node's report
/// and not in it, so that a buffer's record does not grow by it.
struct PackedTrace {
  static constexpr size_t kMaxBytes = 80 * kKiB;

  /// Tells one worker process from the next.
  int64_t began_ns = 0;
  Bytes body;
};

struct NodeStatus {
  std::string name;
  NodeReport report;
  /// The node that stands in for it, if it has been dropped.
  std::string failover_target{};
  /// Its bbd has not been heard from for a minute.
  bool silent = false;

  /// With that of the members for which it stands in.
  [[nodiscard]] Usage usage() const;
  [[nodiscard]] bool holds_data() const {
    return !report.gone && failover_target.empty() && report.delay.empty();
  }
};

struct BufferStatus {
  BufferId id;
  uint32_t uid = 0;
  Phase phase = Phase::kForming;
  uint64_t bytes_per_node = 0;
  std::string failure;
  std::vector<std::string> warnings;
  std::vector<NodeStatus> nodes;
  /// When a held one expires. See advice_on_held_data.
  int64_t kept_until = 0;
  /// It is held for the loss of a node, and no job waits for it.
  bool written_off = false;
  /// It is held for a failed job's leftovers alone, and only until another job needs the room.
  bool kept = false;

  [[nodiscard]] Usage total_usage() const;
  /// Nothing more will happen to it unless its owner asks: it is held, or gone from every node that
  /// can be reached.
  [[nodiscard]] bool is_settled() const;
};

/// What a job's tasks need from the node that they run on.
struct TaskSetup {
  std::vector<Variable> variables;
  std::vector<uint32_t> worker_cpus{};
  std::vector<uint32_t> task_cpus{};
  /// See DesiredState. The job's first task prints it: the batch script, if `has_script`.
  std::string opening{};
  bool has_script = false;
};

}  // namespace cistern
