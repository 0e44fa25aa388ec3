// What a job asked for, checked and with every path resolved.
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

inline constexpr const char* kDefaultPool = "default";
/// No job can ask for this one.
inline constexpr const char* kPersistentPool = "persistent";

/// The source of a list is a file on backing storage, whichever way its entries go.
enum class SourceType : uint8_t { kAny, kFile, kDirectory, kInwardList, kOutwardList };
enum class IfMissing : uint8_t { kFail, kWarn, kSkip };
enum class IfExisting : uint8_t { kReplace, kBackUp, kFail };

/// When a stage-in brings its files' bytes.
enum class Mode : uint8_t {
  kWait,   // Before the job starts.
  kLazy,   // As they are read, and the rest behind the job.
  kCache,  // As they are read, and they may go again.
};

/// Which part of a source is wanted. See common/plan/patterns.hpp.
struct Patterns {
  std::vector<std::string> include{};
  std::vector<std::string> exclude{};
  /// One for each level below the source. See stage/copy/wildcards.hpp.
  std::vector<std::string> wildcards{};
};

/// One stage_in or stage_out directive.
struct Staging {
  /// See Directive.
  std::string place{};
  Location source;
  Location destination;
  SourceType type = SourceType::kAny;
  IfMissing missing = IfMissing::kFail;
  /// The destination was written with a final slash, so a file goes inside it.
  bool into_directory = false;
  IfExisting existing = IfExisting::kReplace;
  Patterns patterns{};
  /// Its files drain as they are closed, and not only at the end.
  bool when_closed = false;
  Mode mode = Mode::kWait;

  [[nodiscard]] bool is_list() const { return type >= SourceType::kInwardList; }
};

inline constexpr uint32_t kKeepAll = UINT32_MAX;

struct CheckpointPolicy {
  Location destination;
  /// How many versions stay on backing storage.
  uint32_t keep = 2;
  /// While the job runs, one save in this many is drained.
  uint32_t drain_every = 1;
  /// After this many runs have crashed on a version, it is passed over. 0 is never.
  uint32_t max_restarts = 0;
  /// When to save: at this interval or, without one, at the best for this time between failures.
  std::optional<double> interval_seconds{};
  double mtbf_seconds = 24 * 3600;
  /// Empty for the default. See Plan::protection_for.
  std::optional<Protection> protection{};
};

/// A dataset or a persistent buffer, which the job has mounted beside its own.
struct Volume {
  enum class Kind : uint8_t { kDataset, kReading, kWriting };

  std::string place{};
  std::string name;
  Kind kind = Kind::kDataset;
  /// A dataset's.
  Location source{};
  /// The job starts only once the nodes have the dataset.
  bool waits = false;
  /// The user whose persistent buffer it is, if that is another.
  std::string owner{};
  /// A persistent buffer's, whose top these call Location::job_files().
  std::vector<Staging> stage_in{};
  std::vector<Staging> stage_out{};

  [[nodiscard]] bool is_persistent() const { return kind != Kind::kDataset; }
};

/// A persistent buffer to be made or, with a name alone, destroyed.
struct PersistentSpec {
  std::string place{};
  std::string name;
  uint64_t capacity_bytes = 0;
  Protection protection = Protection::kNone;
  std::optional<uint32_t> losses{};
  /// The name of a group whose members may attach it.
  std::string group{};
};

/// What a directive's paths can refer to. Before submission the ids stand for themselves.
struct JobFacts {
  std::string directory;
  std::string user;
  std::string home;
  std::string name;
  std::string job_id = "%j";
  std::string restart_count = "%r";
  bool is_array = false;
  std::string array_job_id = "%A";
  std::string array_task_id = "%a";
};

struct Plan {
  uint64_t capacity_bytes = 0;
  /// Whether `capacity_bytes` is each node's or the whole job's.
  bool capacity_is_per_node = false;
  /// access_mode=private: each node also has $BB_LOCAL.
  bool has_local = false;
  /// Of the job's files.
  Protection protection = Protection::kNone;
  /// How many failure domains may be lost at once. Empty for one, if the nodes allow that.
  std::optional<uint32_t> losses{};
  std::optional<uint32_t> cores;
  /// For each worker.
  std::optional<uint64_t> memory_bytes{};
  std::string pool = kDefaultPool;
  std::vector<Staging> stage_in;
  std::vector<Staging> stage_out;
  std::optional<CheckpointPolicy> checkpoint;
  /// For the paths in lists.
  JobFacts facts{};
  /// The job asked for no buffer of its own, and has a small one only for the sake of its workers.
  bool is_bare = false;
  std::vector<Volume> volumes{};
  std::vector<PersistentSpec> destructions{};
  std::vector<PersistentSpec> creations{};
  /// Its top is open to its owner's group.
  bool is_shared = false;

  [[nodiscard]] bool is_persistent() const { return pool == kPersistentPool; }

  /// With type=cache, its one stage-in, from the directory that it also writes back to.
  [[nodiscard]] const Staging* cache() const {
    return !stage_in.empty() && stage_in.front().mode == Mode::kCache ? &stage_in.front() : nullptr;
  }
  /// The job starts before all of its input is in the buffer.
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
  /// What a worker needs for its transfers and its checksums, with a little for names.
  [[nodiscard]] uint64_t min_memory_bytes(uint32_t nodes) const {
    return ((384 + (128 * volumes.size())) * kMiB) + (bytes_per_node(nodes) / 4096);
  }
  /// How many other nodes keep what one has to protect.
  [[nodiscard]] uint32_t replica_count(uint32_t nodes) const {
    return std::min(losses.value_or(1), nodes - 1);
  }
  /// The job has asked for it, and is refused if it cannot be had.
  [[nodiscard]] bool demands_protection() const {
    return losses || protection != Protection::kNone ||
           (checkpoint && checkpoint->protection.value_or(Protection::kNone) != Protection::kNone);
  }
  [[nodiscard]] Protection protection_for(const CheckpointPolicy& policy, uint32_t nodes) const {
    if (policy.protection) return *policy.protection;
    return nodes > 1 ? std::max(protection, Protection::kMirror) : Protection::kNone;
  }
};

}  // namespace cistern
