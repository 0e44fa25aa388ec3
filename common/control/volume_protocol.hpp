// What is asked about persistent buffers and datasets.
#pragma once

#include "common/control/buffer_protocol.hpp"
#include "common/site/dataset_cache.hpp"

namespace cistern {

// To the coordinator, for the caller's own.

/// It changes nothing if there is such a one already.
struct CreatePersistent {
  static constexpr std::string_view kName = "persistent.create";
  using Reply = BufferId;
  PersistentSpec spec;
};

struct DestroyPersistent {
  static constexpr std::string_view kName = "persistent.destroy";
  using Reply = Done;
  std::string name;
  /// For an administrator.
  std::optional<uint32_t> owner{};
};

/// A long poll, true once it is ready for jobs.
struct AwaitPersistent {
  static constexpr std::string_view kName = "persistent.await";
  using Reply = bool;
  BufferId id;
};

struct PersistentStatus {
  std::string name;
  std::string group;
  uint64_t capacity_bytes = 0;
  Protection protection = Protection::kNone;
  BufferStatus buffer;
  std::vector<uint32_t> jobs{};
  /// In seconds since 1970, or 0 while that is not settled.
  int64_t expires = 0;
};

/// Those that the caller can attach or, for an administrator, all.
struct ListPersistent {
  static constexpr std::string_view kName = "persistent.list";
  using Reply = std::vector<PersistentStatus>;
};

/// From Slurm's burst buffer plugin. A long poll, true once no other job is in the way of a pending
/// one.
struct AwaitAttachSlot {
  static constexpr std::string_view kName = "persistent.await_turn";
  using Reply = bool;
  uint32_t job = 0;
};

/// A dataset, summed over the nodes that have some of it.
struct DatasetStatus {
  CachedDataset total;
  std::vector<std::string> nodes{};
};

struct DatasetSurvey {
  std::vector<DatasetStatus> datasets{};
  std::vector<std::string> silent_nodes{};
};

/// Asks every node for the datasets of the caller or, for an administrator, of all.
struct SurveyDatasets {
  static constexpr std::string_view kName = "dataset.survey";
  using Reply = DatasetSurvey;
  /// If not empty, those of this name alone are listed, and evicted unless they are in use.
  std::string evict{};
};

/// From a worker to its bbd. The reply comes with the shelf's directory.
struct OpenCacheDirectory {
  static constexpr std::string_view kName = "node.borrow_shelf";
  using Reply = CacheDirectoryGrant;
  BufferId id;
  uint32_t volume = 0;
  CacheDirectoryRequest spec;
};

}  // namespace cistern
