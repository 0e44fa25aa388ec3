// Reads ranges of one file of a version, and verifies them against the manifest, which has a
// checksum for each chunk of 1 MiB.
#pragma once

#include <functional>
#include <optional>

#include "common/checkpoint/manifest.hpp"
#include "stage/buffer.hpp"

namespace cistern::ckpt {

/// Opens a faster way to a file's bytes, as Backend::open_segment does. With an empty function, all
/// reads go through the file's path.
using SegmentOpener = std::function<stage::SegmentHandle(const std::string& path, uint64_t offset)>;

/// A reader is for one thread, and its calls block.
class PartReader {
 public:
  /// Opens `file` of the version in `directory`. `file` must outlive the reader. Fails with ENOENT
  /// if the file is missing, and with EIO if its size is not the manifest's.
  static Result<PartReader> open(const std::string& directory, const ManifestFile& file,
                                 SegmentOpener open_segment = {});

  /// Fills `into` from `offset`. Fails with EIO if the file is damaged, in which case `into` holds
  /// nothing useful.
  Status read(uint64_t offset, ByteSpan into);
  /// Verifies the chunks that a range touches, without returning their bytes.
  Status verify(uint64_t offset, uint64_t length);

 private:
  PartReader(Fd fd, std::string path, const ManifestFile& file, SegmentOpener open_segment)
      : fd_(std::move(fd)),
        path_(std::move(path)),
        file_(&file),
        open_segment_(std::move(open_segment)) {}

  [[nodiscard]] uint64_t size_of(uint64_t chunk) const;
  Status cache_chunk(uint64_t chunk);
  /// Reads and verifies whole chunks, from the one numbered `first`. `into` must end where a chunk
  /// does.
  Status read_chunks(uint64_t first, ByteSpan into);
  Status try_chunks(uint64_t first, ByteSpan into);
  Result<size_t> read_some(uint64_t offset, ByteSpan into);

  Fd fd_;
  std::string path_;
  const ManifestFile* file_;
  SegmentOpener open_segment_;
  stage::SegmentHandle segment_;
  /// The offset in the file at which `segment_` starts.
  uint64_t segment_start_ = 0;
  /// The number of the chunk in `cache_`: the last one that was verified or was wanted only in
  /// part.
  std::optional<uint64_t> cached_chunk_;
  Bytes cache_;
};

/// Looks a file up in a manifest. Fails with EIO if it is not there.
Result<const ManifestFile*> find_file(const Manifest& manifest, const std::string& name);

}  // namespace cistern::ckpt
