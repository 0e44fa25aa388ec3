// Gives a drained version's files the extra names that its manifest's links ask for. Programs
// written for SCR or VELOC expect their files under such names.
//
// Each name is a hard link, or a copy where there can be no link. The version keeps its own names,
// so a restore does not depend on the extra ones, and a rewrite through one fails the checksums. A
// record in the version, "cistern.published", says that all were made and how to recognise them.
#pragma once

#include <set>

#include "stage/checkpoint/versions.hpp"

namespace cistern::stage {

/// Publishes the versions of one checkpoint set. Make one for each pass over them, and give it the
/// versions newest first. Their manifests must be readable.
class Publisher {
 public:
  explicit Publisher(FileSystem& tree) : tree_(tree) {}

  /// Makes the version's names, unless that has been done, and skips those that a newer version
  /// has. If it is interrupted, each name holds the old file or the new one, and it may be run
  /// again. Returns false if the version asks for names, and each has been deleted or is a newer
  /// version's. ENOTSUP for a version that asks for names and is in an object store, which cannot
  /// make them.
  Async<bool> publish(const Version& version);

 private:
  FileSystem& tree_;
  /// The names of the versions seen so far.
  std::set<Location> taken_;
};

/// Removes those of the version's names that still hold what was published, and the directories
/// that this empties.
Async<> unpublish(FileSystem& tree, const Version& version);

}  // namespace cistern::stage
