// What one node keeps of a dataset's pack: a sparse file on its shelf, which all of the user's jobs
// there share.
//
// It has a byte for each block, which says whether that is there; then a checksum for every 16 KiB;
// then the blocks. Nothing is synced: what a crash spoils fails its checksum, and is read again.
#pragma once

#include <vector>

#include "common/base/units.hpp"
#include "common/system/posix.hpp"

namespace cistern::dataset {

inline constexpr uint64_t kBlockBytes = 4 * kMiB;

/// Calls block, and may be made from several threads at once.
class PackFile {
 public:
  /// If nobody else uses the shelf, it clears other versions away, and this one too if it has more
  /// than `max_bytes`.
  static Result<PackFile> open(Fd cache_directory, uint64_t digest, uint64_t pack_bytes, bool alone,
                               uint64_t max_bytes);

  [[nodiscard]] Result<std::vector<bool>> list_blocks() const;
  [[nodiscard]] bool has(uint64_t block) const;
  /// Within one block. EIO if it fails a checksum, and the block then no longer counts as there.
  [[nodiscard]] Status read(uint64_t offset, ByteSpan into) const;
  [[nodiscard]] Status write(uint64_t block, ByteView bytes) const;

  /// Keeps other jobs from loading the same block. False if one is.
  [[nodiscard]] bool try_lock(uint64_t block) const;
  void unlock(uint64_t block) const;

 private:
  [[nodiscard]] uint64_t place_of_checksum(uint64_t offset) const;
  [[nodiscard]] uint32_t seed_for(uint64_t offset) const;
  [[nodiscard]] Status read_checked(uint64_t offset, ByteSpan into) const;
  /// Whole granules, up to the pack's end. They last until this thread's next call.
  [[nodiscard]] Result<ByteView> fetch(uint64_t offset, uint64_t length) const;

  /// It counts as in use while this is open.
  Fd cache_directory_;
  Fd file_;
  uint64_t digest_ = 0;
  uint64_t pack_bytes_ = 0;
  uint64_t blocks_ = 0;
  uint64_t data_start_ = 0;
};

}  // namespace cistern::dataset
