// The chunks of a dataset's pack (see index.hpp) that one node keeps. They are in a sparse file in
// a directory of the node's dataset cache, and all of the user's jobs on that node share the file.
//
// The file starts with one byte for each chunk, which says whether the chunk is present. Then comes
// a checksum for each *granule* of 16 KiB, and then the chunks. Nothing is synced: whatever a crash
// corrupts fails its checksum, and is read from the source again.
#pragma once

#include <vector>

#include "bbd/worker/store/disk.hpp"

namespace cistern::dataset {

inline constexpr uint64_t kPackChunkBytes = 4 * kMiB;

/// A Chunks owns one. Calls block, and may be made from several threads at once.
class PackFile {
 public:
  /// Opens or creates the file for the dataset version `digest`. `alone` says that nobody else uses
  /// the directory. In that case the files of other versions are deleted, and this one is emptied
  /// if it holds more than `max_bytes`.
  static Result<PackFile> open(Fd cache_directory, uint64_t digest, uint64_t pack_bytes, bool alone,
                               uint64_t max_bytes);

  /// Returns, for each chunk, whether it is present.
  [[nodiscard]] Result<std::vector<bool>> list_chunks() const;
  [[nodiscard]] bool has(uint64_t chunk) const;
  /// Reads a range of the pack, which must lie within one chunk. EIO if it fails a checksum. After
  /// any failure the chunk no longer counts as present.
  [[nodiscard]] Status read(uint64_t offset, ByteSpan into) const;
  /// Stores a whole chunk and its checksums, and then records it as present.
  [[nodiscard]] Status write(uint64_t chunk, ByteView bytes) const;

  /// Locks a chunk, so that other jobs do not load it at the same time. Returns false if another
  /// job holds the lock. Does not wait.
  [[nodiscard]] bool try_lock(uint64_t chunk) const;
  void unlock(uint64_t chunk) const;

 private:
  /// Returns where in the file the checksum of the pack's byte at `offset` is.
  [[nodiscard]] uint64_t checksum_position(uint64_t offset) const;
  [[nodiscard]] uint32_t seed_for(uint64_t offset) const;
  [[nodiscard]] Status read_checked(uint64_t offset, ByteSpan into) const;
  /// Reads and verifies whole granules. The pack's last one may be short.
  [[nodiscard]] Status read_granules(uint64_t offset, ByteSpan into) const;
  [[nodiscard]] std::vector<uint32_t> checksum_granules(uint64_t offset, ByteView bytes) const;

  /// The dataset cache counts the directory as in use for as long as it is open.
  std::unique_ptr<store::Disk> cache_directory_;
  /// The file is open twice: for its flags, checksums and locks, and for its chunks.
  Fd file_;
  std::unique_ptr<store::DiskFile> data_;
  uint64_t digest_ = 0;
  uint64_t pack_bytes_ = 0;
  uint64_t chunks_ = 0;
  /// The position of the first chunk in the file.
  uint64_t data_start_ = 0;
};

}  // namespace cistern::dataset
