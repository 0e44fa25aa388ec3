// The simulator's model of a job's files: which must exist, and which contents each may have.
//
// A Workload updates the model as its calls succeed, and checks.hpp compares the buffer with it.
// Each file has a unique number, which is also its name.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "common/base/result.hpp"

namespace cistern::sim {

/// Returns the contents with which that file is created. They begin with its number.
std::string contents_of(uint32_t file);
/// Returns the bytes that `rank` stores in the save with that sequence number.
std::string part_of(uint64_t sequence, uint32_t rank);

/// The contents allowed for a file that has been synced, or that came from backing storage.
struct FileModel {
  /// The contents that were last synced, followed by the intended result of each change since.
  std::vector<std::string> versions;
  /// The value of Cluster::crashes when the first of those changes began. Empty once a change has
  /// failed or while one is under way, since that change may take effect in part, or later.
  std::optional<uint64_t> intact_at{};

  /// True if the file must have its newest version. `crashes` is the current Cluster::crashes.
  [[nodiscard]] bool is_certain(uint64_t crashes) const {
    return versions.size() == 1 || intact_at == crashes;
  }
  /// Returns why the file may not have `contents`, or an empty string if it may. Unless
  /// is_certain(), each byte may come from any of the versions.
  [[nodiscard]] std::string violation(std::string_view contents, uint64_t crashes) const;
};

/// The contents allowed under a name to which one new file after another is renamed.
struct NameModel {
  /// The last file whose rename to this name was synced. The name may not hold an earlier one.
  uint32_t last_synced = 0;
  /// Files that were renamed to this name without a sync, and that a crash may have truncated
  /// before the rename.
  std::set<uint32_t> maybe_truncated{};

  /// Returns why the name may not have `contents`, or an empty string if it may.
  [[nodiscard]] std::string violation(std::string_view contents) const;
};

/// What a job may expect of its buffer, given the calls that have succeeded. A Workload has one.
struct Expectations {
  /// Synced files and input files that nobody has tried to remove. They must exist.
  std::map<uint32_t, FileModel> kept;
  /// Such files that somebody has tried to remove. They may exist or not.
  std::map<uint32_t, FileModel> maybe_removed;
  /// Files whose removal was synced. They must not exist.
  std::set<uint32_t> removed;
  /// The names that Workload::replace_file() renames to, one for each node.
  std::map<std::string, NameModel> current;
  /// The sequence number of the newest save that was reported as protected.
  uint64_t committed = 0;
  /// How many parts each save that was begun has, by its sequence number.
  std::map<uint64_t, uint32_t> part_counts;
};

}  // namespace cistern::sim
