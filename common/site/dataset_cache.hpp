// Manages the space in which a node caches datasets from one job to the next.
//
// There is one *cache directory* for each user and source, which that user's workers fill. All are
// under a root that only the bbd's own user may enter, so a worker gets its directory as an open
// descriptor. That descriptor has a shared flock, and the directory is in use for as long as it is
// open. So nothing has to be told of a job's end, and several bbds can share the root.
#pragma once

#include "common/site/config.hpp"
#include "common/system/posix.hpp"

namespace cistern {

/// The space that a worker asks for.
struct CacheDirectoryRequest {
  /// Identifies the dataset's contents. Workers that give the same version want the same bytes.
  uint64_t version = 0;
  /// The size of the whole dataset, which is granted if it fits.
  uint64_t whole_bytes = 0;
  /// This node's share of the dataset, which is granted otherwise, as far as it fits.
  uint64_t share_bytes = 0;
};

struct CacheDirectoryGrant {
  /// How many bytes the worker may store.
  uint64_t bytes = 0;
  /// True if no other worker uses the directory. `bytes` then includes what is there already.
  bool alone = false;
};

/// Describes one cache directory, as `bbctl dataset list` shows it.
struct CachedDataset {
  uint32_t uid = 0;
  std::string name;
  std::string source;
  uint64_t bytes = 0;
  /// When a job last attached it, in nanoseconds since 1970.
  int64_t used_ns = 0;
  bool in_use = false;
};

struct DatasetFilter {
  /// If given, only this user's datasets match.
  std::optional<uint32_t> uid{};
  /// If not empty, only the datasets of this name match, and are evicted unless they are in use.
  std::string evict{};
};

/// Each node's bbd owns one. It keeps all of its state on the device. Calls block, so bbd makes
/// them on a pool thread.
class DatasetCache {
 public:
  explicit DatasetCache(const DatasetConfig& config);

  /// Opens or makes the dataset's cache directory, and grants space in it. To make room, it evicts
  /// directories that are not in use, the least recently used first. ENODEV if the node has no
  /// device for datasets.
  [[nodiscard]] Result<std::pair<CacheDirectoryGrant, Fd>> open_directory(
      Owner owner, const Volume& dataset, const CacheDirectoryRequest& request) const;
  /// Lists the datasets that match `filter`, including those that this call evicts.
  [[nodiscard]] Result<std::vector<CachedDataset>> survey(const DatasetFilter& filter) const;

 private:
  /// The directory that holds the cache directories. Empty if the node caches no datasets.
  std::string root_;
  std::optional<uint64_t> capacity_bytes_;
};

}  // namespace cistern
