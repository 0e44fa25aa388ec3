// Reads what VELOC itself left in a persistent directory, so that a program can move over in the
// middle of a campaign. Nothing here changes it.
//
// Each rank has NAME-ID-VERSION.dat, which holds its memory or is a symbolic link to its file.
#pragma once

#include "libckpt/compat/veloc/memory.hpp"

namespace cistern::ckpt::compat::veloc {

struct NativeFiles {
  std::string directory;
  std::string name;

  /// Of which `id` has a file, the highest first. It warns if there are any.
  [[nodiscard]] std::vector<int64_t> versions(uint32_t id) const;
  [[nodiscard]] std::string path(uint32_t id, int64_t version) const;
};

/// Fails unless the file is as long as its header says.
Result<SavedMemory> open_native_memory(const std::string& path);

}  // namespace cistern::ckpt::compat::veloc
