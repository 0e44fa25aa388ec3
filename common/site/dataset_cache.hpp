// The room in which a node keeps datasets from one job to the next: a shelf for each user and
// source.
//
// A shelf is a directory that its user's workers fill, under one that only its keeper may enter. It
// is in use for as long as a descriptor that was lent for it is open. So nothing has to be told of
// a job's end, and several keepers can share the room.
#pragma once

#include "common/site/config.hpp"
#include "common/system/posix.hpp"

namespace cistern {

struct CacheDirectoryRequest {
  /// Workers that give the same want the same bytes.
  uint64_t version = 0;
  /// All of the dataset if that fits, and otherwise this node's share.
  uint64_t whole_bytes = 0;
  uint64_t share_bytes = 0;
};

struct CacheDirectoryGrant {
  uint64_t bytes = 0;
  /// Nobody else uses the shelf, so the grant counts what is there already.
  bool alone = false;
};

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
  std::optional<uint32_t> uid{};
  /// See SurveyDatasets.
  std::string evict{};
};

/// Calls block.
class DatasetCache {
 public:
  explicit DatasetCache(const DatasetConfig& config);

  /// Makes room by evicting others that are not in use, the least recently used first.
  [[nodiscard]] Result<std::pair<CacheDirectoryGrant, Fd>> open_directory(
      Owner owner, const Volume& dataset, const CacheDirectoryRequest& spec) const;
  /// As they were before any eviction.
  [[nodiscard]] Result<std::vector<CachedDataset>> survey(const DatasetFilter& filter) const;

 private:
  /// Empty if the node keeps none.
  std::string room_;
  std::optional<uint64_t> capacity_bytes_;
};

}  // namespace cistern
