// Gives a drained version's files the names that its manifest's links ask for.
//
// Such a name is a hard link, or a copy where there can be none. The version keeps its own names,
// so a restore does not depend on the others; and if a file is rewritten through one, its checksums
// tell. A record in the version says that all have been made, and how to know them again.
#pragma once

#include <set>

#include "stage/checkpoint/versions.hpp"

namespace cistern::stage {

/// Takes one checkpoint's versions, newest first. Their manifests must be readable.
class Publisher {
 public:
  explicit Publisher(FileSystem& tree) : tree_(tree) {}

  /// Makes the version's names, unless it has already, but for those that a newer version has.
  /// Interrupted, it leaves the old file or the new one under each, and may be run again.
  /// False if the version has had names, and all are gone or a newer version's now.
  /// ENOTSUP for a version that asks for names and is in an object store, which cannot make them.
  Async<bool> publish(const Version& version);

 private:
  FileSystem& tree_;
  std::set<Location> taken_;
};

/// Removes those of the version's names that still hold what was published, and the directories
/// that this empties.
Async<> unpublish(FileSystem& tree, const Version& version);

}  // namespace cistern::stage
