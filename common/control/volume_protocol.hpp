// The requests about *volumes*, which a job mounts beside its own buffer. A volume is a persistent
// buffer, which outlives jobs, or a dataset, which is a read-only tree that nodes cache.
#pragma once

#include "common/control/buffer_protocol.hpp"
#include "common/site/dataset_cache.hpp"

namespace cistern {

// Requests to the coordinator, from bbctl. They concern the caller's own volumes unless they say
// otherwise.

/// Creates a persistent buffer, and replies with its id. If the caller already has one of that
/// name, it changes nothing, and fails with EEXIST if the settings differ.
struct CreatePersistent {
  static constexpr std::string_view kName = "persistent.create";
  using Reply = BufferId;
  PersistentSpec spec;
};

/// Deletes a persistent buffer and its data.
struct DestroyPersistent {
  static constexpr std::string_view kName = "persistent.destroy";
  using Reply = Done;
  std::string name;
  /// The owner's uid, for an administrator who destroys another user's buffer.
  std::optional<uint32_t> owner{};
};

/// A long poll, true once the persistent buffer is ready for jobs.
struct AwaitPersistent {
  static constexpr std::string_view kName = "persistent.await";
  using Reply = bool;
  BufferId id;
};

/// A persistent buffer as the coordinator shows it to bbctl.
struct PersistentStatus {
  std::string name;
  /// The group whose members may attach it, if any.
  std::string group;
  uint64_t capacity_bytes = 0;
  Protection protection = Protection::kNone;
  BufferStatus buffer;
  /// The jobs that have it attached.
  std::vector<uint32_t> jobs{};
  /// When it expires if it stays unused, in seconds since 1970, or 0 if no expiry is set.
  int64_t expires = 0;
};

/// Lists the persistent buffers that the caller can attach or, for an administrator, all of them.
struct ListPersistent {
  static constexpr std::string_view kName = "persistent.list";
  using Reply = std::vector<PersistentStatus>;
};

/// From Slurm's data_in hook, for a pending job. A long poll, true once no other job stands between
/// this one and the persistent buffers that it wants.
struct AwaitAttachSlot {
  static constexpr std::string_view kName = "persistent.await_attach";
  using Reply = bool;
  uint32_t job = 0;
};

/// One dataset, summed over the nodes that have some of it.
struct DatasetStatus {
  CachedDataset total;
  std::vector<std::string> nodes{};
};

struct DatasetSurvey {
  std::vector<DatasetStatus> datasets{};
  /// The nodes that did not answer.
  std::vector<std::string> silent_nodes{};
};

/// Has every node list the caller's cached datasets or, for an administrator, all users'.
struct SurveyDatasets {
  static constexpr std::string_view kName = "dataset.survey";
  using Reply = DatasetSurvey;
  /// If not empty, only the datasets of this name are listed, and are evicted unless they are in
  /// use.
  std::string evict{};
};

/// From a worker to its bbd. Asks for space to cache a dataset in. The reply comes with a
/// descriptor of the cache directory: see common/site/dataset_cache.hpp.
struct OpenCacheDirectory {
  static constexpr std::string_view kName = "node.open_cache_directory";
  using Reply = CacheDirectoryGrant;
  BufferId id;
  /// The dataset's index in Plan::volumes.
  uint32_t volume = 0;
  CacheDirectoryRequest spec;
};

}  // namespace cistern
