// Reads the index that SCR itself left in a prefix directory, so that a program can move over in
// the middle of a campaign. Nothing here changes it.
#pragma once

#include <string>
#include <vector>

#include "common/base/result.hpp"

namespace cistern::ckpt::compat::scr {

struct NativeCheckpoint {
  int64_t id = 0;
  std::string name;
  /// How many ranks wrote the checkpoint, or 0 if that is not known.
  uint32_t ranks = 0;
};

struct NativeIndex {
  /// The highest id of any dataset, checkpoint or not.
  int64_t highest_id = 0;
  /// The checkpoints from which SCR would restart.
  std::vector<NativeCheckpoint> checkpoints;
};

std::string native_index_path(const std::string& prefix);
/// Reads PREFIX/.scr/index.scr. Fails with ENOENT if there is none.
Result<NativeIndex> read_native_index(const std::string& prefix);

}  // namespace cistern::ckpt::compat::scr
