// Keeps the files of large dead segments for new segments to overwrite. Overwriting a file is
// faster than writing a new one, which needs fresh pages.
#pragma once

#include <map>
#include <mutex>

#include "bbd/worker/store/disk.hpp"
#include "common/base/units.hpp"

namespace cistern::store {

/// A shorter file is not worth recycling.
inline constexpr uint64_t kMinRecycledBytes = 4 * kMiB;

/// A Store owns one, and shares it with the replicas on the same Disk: a file of either kind can be
/// reused for the other. Calls block, and may be made from several threads at once.
class RecycledFiles {
 public:
  explicit RecycledFiles(Disk& disk) : disk_(disk) {}

  /// Deletes the recycled files that an earlier process left. Call it first.
  Status clear();
  /// Turns the file `name` into a recycled file. `view` is the disk itself, or a replica_disk() of
  /// it. Nobody may have the file open.
  Status keep(Disk& view, const std::string& name, uint64_t length);
  /// Renames a recycled file to `name` in `view`: the shortest that has `length` bytes, or else the
  /// longest. Returns false if there is none.
  Result<bool> take(Disk& view, const std::string& name, uint64_t length);
  /// Deletes recycled files, shortest first, until the rest take at most `limit_bytes`.
  Status trim(uint64_t limit_bytes);

 private:
  Disk& disk_;
  std::mutex mutex_;
  std::multimap<uint64_t, std::string> by_length_;
  uint64_t bytes_ = 0;
  /// The number in the name of the newest recycled file.
  uint64_t last_number_ = 0;
};

}  // namespace cistern::store
