// The files of dead segments, kept for new ones to overwrite, since fresh pages are slow.
//
// They are the device's, whether they held its own segments or copies. Calls block, and may be made
// from several threads at once.
#pragma once

#include <map>
#include <mutex>

#include "bbd/worker/store/disk.hpp"
#include "common/base/units.hpp"

namespace cistern::store {

/// A shorter file is not worth keeping.
inline constexpr uint64_t kMinRecycledBytes = 4 * kMiB;

class RecycledFiles {
 public:
  explicit RecycledFiles(Disk& disk) : disk_(disk) {}

  /// Deletes those of an earlier process.
  Status clear();
  /// `view` is the disk, or some worker's copies on it. Nobody may have the file open.
  Status keep(Disk& view, const std::string& name, uint64_t length);
  /// Gives the name to the spare that best fits the length. False if there is none.
  Result<bool> take(Disk& view, const std::string& name, uint64_t length);
  /// Deletes some, until the rest take no more than this.
  Status trim(uint64_t limit_bytes);

 private:
  Disk& disk_;
  std::mutex mutex_;
  std::multimap<uint64_t, std::string> by_length_;
  uint64_t bytes_ = 0;
  uint64_t named_ = 0;
};

}  // namespace cistern::store
