// What a simulated job has been promised, and so which contents each of its files may have.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "common/base/result.hpp"

namespace cistern::sim {

/// A file is named by a number that no other has, and its first contents follow from that.
std::string contents_of(uint32_t file);
/// One rank's part of a save.
std::string part_of(uint64_t sequence, uint32_t rank);

/// One file that has been synced, or that came from backing storage.
struct FileModel {
  /// The contents that were last synced, and what each change since was to make of them.
  std::vector<std::string> versions;
  /// Cluster::crashes when the first of those changes began. None once a change has failed or is
  /// under way, since it may then take effect in part, or later.
  std::optional<uint64_t> intact_at{};

  /// Whether it must have its newest version.
  [[nodiscard]] bool is_certain(uint64_t crashes) const {
    return versions.size() == 1 || intact_at == crashes;
  }
  /// Why a read of all of it should not have given this; empty if it may. Unless the file is
  /// certain, each byte may be that of any version.
  [[nodiscard]] std::string objection(std::string_view contents, uint64_t crashes) const;
};

/// A name under which each file replaces the last, by rename.
struct NameModel {
  /// The last file that was synced under it.
  uint32_t least = 0;
  /// Files that were renamed to it without a sync, and that a crash may have cut short before.
  std::set<uint32_t> stumps{};

  [[nodiscard]] std::string objection(std::string_view contents) const;
};

struct KernelCacheTimeouts {
  /// Files that nobody has tried to remove.
  std::map<uint32_t, FileModel> kept;
  /// Files that somebody has tried to remove, and those whose removal was synced.
  std::map<uint32_t, FileModel> doomed;
  std::set<uint32_t> removed;
  std::map<std::string, NameModel> current;
  /// The newest save that was reported as protected, and the parts of each that was begun.
  uint64_t committed = 0;
  std::map<uint64_t, uint32_t> part_counts;
};

}  // namespace cistern::sim
