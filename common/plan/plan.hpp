// A *plan* is what a job's #BB directives and --bb options ask for, checked and with every path
// resolved: the size of its buffer, what to copy in and out, and what else to mount.
//
// parser.hpp makes it from the job's script. The coordinator keeps it, and gives it to the *worker*
// on each of the job's nodes, which is the process that serves the buffer there. docs/users.md and
// docs/staging.md describe the directives.
//
// *Backing storage* is where data lasts: the site's file system, or S3. To *stage in* is to copy
// from there into the buffer. To *stage out*, or *drain*, is to copy back.
//
// Plans are stored, so these structs may change only as common/encoding/tagged.hpp allows.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/base/ids.hpp"
#include "common/base/units.hpp"
#include "common/plan/location.hpp"

namespace cistern {

/// A *pool* is a named set of devices on each node, from which buffers get their space.
inline constexpr const char* kDefaultPool = "default";
/// The pool of persistent buffers. No job can ask for it.
inline constexpr const char* kPersistentPool = "persistent";

/// The type= of a staging directive. With kAny, the source may be a file or a directory. A list is
/// a file of sources and destinations, to stage in (inward) or out (outward). The list itself is on
/// backing storage either way.
enum class SourceType : uint8_t { kAny, kFile, kDirectory, kInwardList, kOutwardList };
/// The missing= of a staging directive: what to do if its source does not exist.
enum class IfMissing : uint8_t { kFail, kWarn, kSkip };
/// The existing= of a stage_out: what to do if a file is already at its destination.
enum class IfExisting : uint8_t { kReplace, kBackUp, kFail };

/// When a stage-in copies its files' contents.
enum class Mode : uint8_t {
  kWait,   // Before the job starts.
  kLazy,   // As they are read, and the rest in the background while the job runs.
  kCache,  // As they are read. They may be evicted again to make room.
};

/// Chooses which files under a source are copied. patterns.hpp says how they are matched.
struct Patterns {
  std::vector<std::string> include{};
  std::vector<std::string> exclude{};
  /// If the source was written with wildcards, one pattern for each level below its fixed part. The
  /// parser leaves this empty, and stage/copy/wildcards.hpp fills it in.
  std::vector<std::string> wildcards{};
};

/// One stage_in or stage_out directive.
struct Staging {
  /// Where the directive was written, such as "line 3", for messages.
  std::string written_at{};
  Location source;
  Location destination;
  SourceType type = SourceType::kAny;
  IfMissing missing = IfMissing::kFail;
  /// True if the destination was written with a final slash, so that a file goes inside it.
  bool into_directory = false;
  IfExisting existing = IfExisting::kReplace;
  Patterns patterns{};
  /// True for when=closed: files drain as they are closed, and not only at the job's end.
  bool when_closed = false;
  Mode mode = Mode::kWait;

  [[nodiscard]] bool is_list() const { return type >= SourceType::kInwardList; }
};

/// The value of CheckpointPolicy::keep with which no version is ever deleted.
inline constexpr uint32_t kKeepAll = UINT32_MAX;

/// The settings of a checkpoint directive, or of libckpt's options. Each save of a checkpoint makes
/// a *version*, first in the buffer and then on backing storage.
struct CheckpointPolicy {
  /// The directory on backing storage that versions drain to.
  Location destination;
  /// How many versions stay on backing storage.
  uint32_t keep = 2;
  /// While the job runs, one save in this many is drained.
  uint32_t drain_every = 1;
  /// After this many runs have crashed on a version, restores skip it. 0 means no limit.
  uint32_t max_restarts = 0;
  /// How often libckpt advises a save. If empty, it works out the best interval for `mtbf_seconds`,
  /// the mean time between failures.
  std::optional<double> interval_seconds{};
  double mtbf_seconds = 24 * 3600;
  /// Empty for the default, which Plan::protection_for chooses.
  std::optional<Protection> protection{};
};

/// A *volume* is a file system that the job mounts beside its own buffer. It is either a *dataset*,
/// which is a read-only tree that nodes cache from one job to the next, or a *persistent buffer*,
/// which outlives jobs.
struct Volume {
  /// kReading and kWriting are a persistent buffer, attached read-only or read-write.
  enum class Kind : uint8_t { kDataset, kReading, kWriting };

  /// Where the directive was written, for messages.
  std::string written_at{};
  std::string name;
  Kind kind = Kind::kDataset;
  /// For a dataset, where it is on backing storage.
  Location source{};
  /// For a dataset, true if the job starts only once the nodes have it (mode=wait).
  bool waits = false;
  /// For a persistent buffer of another user, that user's name.
  std::string owner{};
  /// The directives that stage into and out of a persistent buffer. In these, Location::job_files()
  /// means the top of that buffer.
  std::vector<Staging> stage_in{};
  std::vector<Staging> stage_out{};

  [[nodiscard]] bool is_persistent() const { return kind != Kind::kDataset; }
};

/// Describes a persistent buffer to create. To destroy one, only `name` is needed.
struct PersistentSpec {
  /// Where the directive was written, for messages.
  std::string written_at{};
  std::string name;
  uint64_t capacity_bytes = 0;
  Protection protection = Protection::kNone;
  /// How many failure domains may be lost at once, as in Plan::losses.
  std::optional<uint32_t> losses{};
  /// The name of a group whose users may attach the buffer. Empty if only its owner may.
  std::string group{};
};

/// The values that a directive's paths can refer to, by variables such as $USER and codes such as
/// %j. Before submission the ids are unknown, so each defaults to its own code.
struct JobFacts {
  /// The job's working directory, from which relative paths start.
  std::string directory;
  std::string user;
  std::string home;
  /// The job's name.
  std::string name;
  std::string job_id = "%j";
  std::string restart_count = "%r";
  bool is_array = false;
  std::string array_job_id = "%A";
  std::string array_task_id = "%a";
};

/// Everything that one job asks for. A persistent buffer has a plan too, which the coordinator
/// makes. The functions that take `nodes` want the number of the job's nodes.
struct Plan {
  uint64_t capacity_bytes = 0;
  /// True if `capacity_bytes` is for each node, and false if it is for the whole job.
  bool capacity_is_per_node = false;
  /// True for access_mode=private: each node also has a directory of its own, $BB_LOCAL.
  bool has_local = false;
  /// How the job's files are protected. Checkpoints follow protection_for().
  Protection protection = Protection::kNone;
  /// How many *failure domains* (groups of nodes that may fail together) may be lost at once. If
  /// empty, it is one where the job's nodes allow that.
  std::optional<uint32_t> losses{};
  /// How many of the job's cores on each node are kept for the worker. Empty for the default.
  std::optional<uint32_t> cores;
  /// The memory limit of each worker. Empty if there is none.
  std::optional<uint64_t> memory_bytes{};
  std::string pool = kDefaultPool;
  std::vector<Staging> stage_in;
  std::vector<Staging> stage_out;
  std::optional<CheckpointPolicy> checkpoint;
  /// Kept to resolve the paths in list files, which are read only when they are staged.
  JobFacts facts{};
  /// True if the job asked for no buffer of its own, as when it only uses volumes. It still gets a
  /// small one, since it needs workers.
  bool is_bare = false;
  std::vector<Volume> volumes{};
  /// The persistent buffers that the job destroys, and those that it creates.
  std::vector<PersistentSpec> destructions{};
  std::vector<PersistentSpec> creations{};
  /// True if the buffer's top directory is open to its owner's group, for a persistent buffer.
  bool is_shared = false;
  /// Whether the job's tasks get the interception library. Empty for the site's default.
  std::optional<bool> intercept{};

  [[nodiscard]] bool is_persistent() const { return pool == kPersistentPool; }

  /// For type=cache, returns the plan's one stage-in, whose source is the cached directory that
  /// changes are written back to. Otherwise returns null.
  [[nodiscard]] const Staging* cache() const {
    return !stage_in.empty() && stage_in.front().mode == Mode::kCache ? &stage_in.front() : nullptr;
  }
  /// True if the job starts before all of its input is in the buffer.
  [[nodiscard]] bool is_lazy() const {
    return std::ranges::any_of(stage_in, [](const Staging& in) { return in.mode != Mode::kWait; });
  }
  [[nodiscard]] uint64_t bytes_per_node(uint32_t nodes) const {
    return capacity_is_per_node ? capacity_bytes : divide_up(capacity_bytes, nodes);
  }
  [[nodiscard]] uint64_t total_bytes(uint32_t nodes) const {
    return capacity_is_per_node ? std::min(capacity_bytes, UINT64_MAX / nodes) * nodes
                                : capacity_bytes;
  }
  /// Returns the least memory that a worker needs: for its transfers and its checksums, with a
  /// little for metadata.
  [[nodiscard]] uint64_t min_memory_bytes(uint32_t nodes) const {
    return ((384 + (128 * volumes.size())) * kMiB) + (bytes_per_node(nodes) / 4096);
  }
  /// Returns how many other nodes hold a replica of each node's protected data.
  [[nodiscard]] uint32_t replica_count(uint32_t nodes) const {
    return std::min(losses.value_or(1), nodes - 1);
  }
  /// True if the job has asked for protection itself, and so is refused if its nodes cannot give
  /// that.
  [[nodiscard]] bool demands_protection() const {
    return losses || protection != Protection::kNone ||
           (checkpoint && checkpoint->protection.value_or(Protection::kNone) != Protection::kNone);
  }
  /// Returns how a checkpoint is protected. Unless `policy` says, that is like the job's files but
  /// at least by a mirror, or not at all on a single node.
  [[nodiscard]] Protection protection_for(const CheckpointPolicy& policy, uint32_t nodes) const {
    if (policy.protection) return *policy.protection;
    return nodes > 1 ? std::max(protection, Protection::kMirror) : Protection::kNone;
  }
};

}  // namespace cistern
