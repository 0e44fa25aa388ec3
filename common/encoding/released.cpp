// The structs here are copies of the stored ones, as they were in the last release without tags.
// They never change. A field's tag is its position, so encoding a copy gives a record from which
// today's struct reads those fields, and takes its defaults for the rest.
#include "common/encoding/released.hpp"

#include "common/encoding/tagged.hpp"

namespace cistern::released {
namespace {

using std::optional;
using std::string;
using std::variant;
using std::vector;

// A plan.

struct Patterns {
  vector<string> include, exclude;
};
struct Staging {
  string written_at, source, destination;
  uint8_t type, missing;
  bool into_directory;
  uint8_t existing;
  Patterns patterns;
  bool when_closed;
  uint8_t mode;
};
struct CheckpointPolicy {
  string destination;
  uint32_t keep, drain_every, max_restarts;
  optional<double> interval_seconds;
  double mtbf_seconds;
  optional<uint8_t> protection;
};
struct Volume {
  string written_at, name;
  uint8_t kind;
  string source;
  bool waits;
  string owner;
  vector<Staging> stage_in, stage_out;
};
struct PersistentSpec {
  string written_at, name;
  uint64_t capacity_bytes;
  uint8_t protection;
  optional<uint32_t> losses;
  string group;
};
struct JobFacts {
  string directory, user, home, name, job_id, restart_count;
  bool is_array;
  string array_job_id, array_task_id;
};
struct Plan {
  uint64_t capacity_bytes;
  bool capacity_is_per_node, has_local;
  uint8_t protection;
  optional<uint32_t> losses, cores;
  optional<uint64_t> memory_bytes;
  string pool;
  vector<Staging> stage_in, stage_out;
  optional<CheckpointPolicy> checkpoint;
  JobFacts facts;
  bool is_bare;
  vector<Volume> volumes;
  vector<PersistentSpec> destructions, creations;
  bool is_shared;
};
struct CheckpointSet {
  string name;
  CheckpointPolicy policy;
  uint32_t umask;
};

// A job, and the desired state of its buffer.

struct BufferId {
  uint32_t job, restart;
};
struct Owner {
  uint32_t uid, gid;
};
struct NodeShare {
  string name;
  vector<uint32_t> cores, specialised_cores;
  vector<string> gpus;
};
struct Job {
  BufferId id;
  int64_t submitted;
  Owner owner;
  vector<NodeShare> nodes;
  string output;
  Result<Plan> plan;
  string title;
};
struct PrivateJob {
  Job job;
  string node_list;
};
struct MemberInfo {
  Bytes address;
  uint32_t since, intact_since;
  uint64_t boot;
  optional<uint32_t> failover_target;
  vector<uint32_t> replica_set;
  uint64_t domain;
};
struct Membership {
  uint32_t epoch;
  vector<MemberInfo> members;
};
struct ExternalClient {
  uint32_t node;
  Bytes address;
  BufferId job;
  bool writes;
};
struct ExternalClientList {
  uint32_t newest;
  vector<ExternalClient> external_clients;
};
struct ClientCredential {
  uint32_t node;
  Bytes address, key;
};
struct Attachment {
  BufferId buffer;
  uint64_t bytes_per_node;
  uint8_t protection;
  Membership membership;
  vector<ClientCredential> credentials;
};
struct DesiredState {
  uint64_t revision;
  uint8_t phase;
  Membership membership;
  bool job_over;
  uint32_t drain_attempt;
  string redirect, failure;
  int64_t expires_at;
  ExternalClientList external_clients;
  vector<Attachment> attachments;
};

// What the coordinator keeps.

struct Outcome {
  string failure;
  vector<string> warnings;
};
struct CheckpointProgress {
  string name;
  optional<int64_t> committed, drained;
};
struct Moved {
  uint64_t bytes, files;
};
struct Usage {
  uint64_t used_bytes;
  Moved staged_in, drained;
  uint64_t fetched_bytes, remote_requests, metadata_requests;
  vector<CheckpointProgress> checkpoints;
  uint64_t repaired_blocks, exposed_bytes, striped_bytes, dataset_requests, saved_bytes, peak_bytes;
};
struct WorkerReport {
  Bytes address;
  string failure;
  bool serving, quiesced;
  optional<Outcome> stage_in;
  uint32_t drained_attempt;
  Outcome drain;
  Usage usage;
  uint32_t node;
  uint64_t boot;
  bool device_lost;
  vector<uint32_t> failover_candidates;
  vector<Bytes> external_client_addresses;
};
struct NodeReport {
  optional<WorkerReport> worker;
  uint32_t worker_pid;
  vector<uint32_t> worker_cpus;
  string failure;
  bool ended, gone;
  string failure_domain;
  vector<WorkerReport> promoted_replicas;
  string wait_reason;
};
struct Persistence {
  PersistentSpec spec;
  int64_t idle_since;
  uint32_t creator_job;
};
struct Timestamps {
  int64_t admitted_ns, staging_ns, running_ns, ended_ns, settled_ns;
};
struct BufferRecord {
  Job job;
  Bytes key;
  DesiredState desired;
  vector<NodeReport> nodes;
  vector<string> warnings;
  int64_t changed_ns;
  vector<vector<uint32_t>> failover_candidates;
  bool awaits_node, started_by_hook, expired, hook_failed;
  optional<Persistence> persistence;
  vector<BufferId> created;
  bool attached;
  Timestamps timestamps;
};
struct PackedTrace {
  int64_t began_ns;
  Bytes body;
};

// What a node keeps.

struct StagingLimits {
  optional<uint64_t> bytes_per_second;
  optional<uint32_t> streams;
};
struct Assignment {
  BufferId id;
  Owner owner;
  Plan plan;
  uint32_t node, node_count;
  NodeShare share;
  string output;
  Bytes key;
  string title;
  bool started_by_hook;
  uint64_t keep_held_seconds;
  StagingLimits staging;
  bool measured;
};
struct CoreSplit {
  vector<uint32_t> worker_cpus, task_cpus;
  bool carved;
};
struct ProcessId {
  int32_t pid;
  uint64_t started_ticks;
};
struct LedgerEntry {
  Assignment assignment;
  CoreSplit cores;
  string refusal;
  bool admitted;
  ProcessId worker;
  bool ended, low_priority;
};
struct CachedDataset {
  uint32_t uid;
  string name, source;
  uint64_t bytes;
  int64_t used_ns;
  bool in_use;
};
struct CacheDirectoryLabel {
  CachedDataset status;
  uint64_t version;
};

// A store's journal, and that of its stripes.

struct Extent {
  uint64_t segment, offset, length;
};
struct Extended {
  uint64_t segment, length;
  vector<uint32_t> checksums;
  vector<uint64_t> owners;
};
struct Watermark {
  uint64_t length;
  uint32_t tail_checksum;
};
struct Synced {
  uint64_t segment;
  Watermark watermark;
};
struct Stripe {
  uint64_t id;
  uint32_t planned;
  vector<Extent> data;
  vector<uint32_t> parity_holders;
};
struct OwnUnit {
  Stripe stripe;
  uint32_t index;
  bool committed, leaving;
};
struct StripeChange {
  variant<OwnUnit, uint64_t> change;
};

// A shard's journal.

struct Attributes {
  uint64_t inode;
  uint32_t mode, links;
  Owner owner;
  uint32_t subdirectories, device;
  uint64_t size, stored_bytes;
  int64_t atime_ns, mtime_ns, ctime_ns, contents_ns;
  uint64_t parent, origin, drain_tag;
  bool unfinished, at_risk;
};
struct Entry {
  uint64_t inode;
  uint32_t type;
};
struct NamedEntry {
  string name;
  Entry entry;
};
struct Mapping {
  uint64_t offset;
  Extent extent;
};
struct Source {
  string path;
  uint32_t type;
  uint64_t size;
  int64_t mtime_ns;
  uint64_t version;
  bool cached;
};
struct SwapEntry {
  uint64_t inode;
  string name;
  uint64_t expected;
  Entry entry;
  bool kept;
};
struct SwapLinks {
  uint64_t inode;
  uint32_t expected, links;
  bool replaced;
};
struct SwapParent {
  uint64_t inode, expected, parent;
};
struct MakeDirectory {
  uint64_t inode;
  uint32_t mode;
  uint64_t parent;
  Owner owner;
};
using Steps = vector<variant<SwapEntry, SwapLinks, SwapParent, MakeDirectory>>;

struct PutInode {
  Attributes attributes;
  string link_target;
};
struct EraseInode {
  uint64_t inode;
};
struct PutEntry {
  uint64_t directory;
  NamedEntry named;
};
struct PutExtent {
  uint64_t inode;
  Mapping mapping;
};
struct EraseExtents {
  uint64_t inode, begin, end;
};
struct PutXattr {
  uint64_t inode;
  string name;
  optional<Bytes> value;
};
struct PutIntent {
  uint64_t transaction;
  Steps steps;
};
struct PutPrepared {
  uint64_t transaction;
  Steps steps;
};
struct PutSource {
  uint64_t inode;
  optional<Source> source;
};
struct PutFormer {
  Source source;
  bool present;
};
using Change = variant<PutInode, EraseInode, PutEntry, PutExtent, EraseExtents, PutXattr, PutIntent,
                       PutPrepared, PutSource, PutFormer>;

template <class T>
Result<Bytes> tag(ByteView untagged) {
  TRY_LET(record, wire::decode<T>(untagged));
  return tagged::encode(record);
}

}  // namespace

Result<Bytes> buffer_record(ByteView untagged) { return tag<BufferRecord>(untagged); }
Result<Bytes> ledger_entry(ByteView untagged) { return tag<LedgerEntry>(untagged); }
Result<Bytes> private_job(ByteView untagged) { return tag<PrivateJob>(untagged); }
Result<Bytes> cache_directory_label(ByteView untagged) {
  return tag<CacheDirectoryLabel>(untagged);
}
Result<Bytes> traces(ByteView untagged) { return tag<vector<PackedTrace>>(untagged); }
Result<Bytes> checkpoint_set(ByteView untagged) { return tag<CheckpointSet>(untagged); }
Result<Bytes> staging(ByteView untagged) { return tag<Staging>(untagged); }
Result<Bytes> shard_changes(ByteView untagged) { return tag<vector<Change>>(untagged); }
Result<Bytes> index_change(ByteView untagged) {
  return tag<variant<Extended, Extent, Synced>>(untagged);
}
Result<Bytes> stripe_change(ByteView untagged) { return tag<StripeChange>(untagged); }

}  // namespace cistern::released
