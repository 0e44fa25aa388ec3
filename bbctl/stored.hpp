// Finds the checkpoint versions that a directory on the command line stands for.
#pragma once

#include "stage/checkpoint/versions.hpp"

namespace cistern::bbctl {

/// One version of a checkpoint on backing storage.
struct StoredVersion {
  /// The checkpoint's name.
  std::string name;
  /// The version's number. It and `name` come from the path if the manifest cannot be read.
  int64_t number = 0;
  /// True if the checkpoint's `latest` link names this version.
  bool latest = false;
  stage::Version found;

  /// Returns the size of the version's files, or 0 if the manifest cannot be read.
  [[nodiscard]] uint64_t bytes() const;
};

/// Returns the versions under `written`, which is a destination, one checkpoint in it, or one
/// version. They are sorted by name, and each name's newest comes first. ENOTSUP for S3.
Result<std::vector<StoredVersion>> find_stored(const std::string& written);
/// Like find_stored(), but ENOENT if there are no versions.
Result<std::vector<StoredVersion>> require_stored(const std::string& directory);

}  // namespace cistern::bbctl
