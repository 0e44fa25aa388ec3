// Reads what VELOC itself left in a persistent directory, so that a program can move over in the
// middle of a campaign. Nothing here changes it.
//
// Each rank has NAME-ID-VERSION.dat, which holds its memory or is a symbolic link to its file.
#pragma once

#include "libckpt/compat/veloc/memory.hpp"

namespace cistern::ckpt::compat::veloc {

/// The files of the checkpoint `name` in `directory`.
struct NativeFiles {
  std::string directory;
  std::string name;

  /// Lists the versions of which the rank `id` has a file, highest first. If there are any, it
  /// warns the user that they have no checksums.
  [[nodiscard]] std::vector<int64_t> versions(uint32_t id) const;
  [[nodiscard]] std::string path(uint32_t id, int64_t version) const;
};

/// Opens a file of memory that VELOC wrote. Fails with EIO unless it is as long as its header says.
Result<SavedMemory> open_native_memory(const std::string& path);

}  // namespace cistern::ckpt::compat::veloc
