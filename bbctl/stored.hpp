// Finds the checkpoint versions that a directory on the command line stands for.
#pragma once

#include "stage/checkpoint/versions.hpp"

namespace cistern::bbctl {

struct StoredVersion {
  std::string name;
  /// From the directory's name, if the manifest cannot be read.
  int64_t number = 0;
  /// It is the one that `latest` names.
  bool latest = false;
  stage::Version found;

  /// Of its files; 0 if the manifest cannot be read.
  [[nodiscard]] uint64_t bytes() const;
};

/// `written` is a destination, one checkpoint in it, or one version. They come by name, and each
/// name's newest first.
Result<std::vector<StoredVersion>> find_stored(const std::string& written);
/// Likewise, but none is an error.
Result<std::vector<StoredVersion>> require_stored(const std::string& directory);

}  // namespace cistern::bbctl
