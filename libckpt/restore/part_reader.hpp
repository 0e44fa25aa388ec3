// Reads ranges of a version's file, and reports success only for bytes that pass their checksum.
#pragma once

#include <functional>
#include <optional>

#include "common/checkpoint/manifest.hpp"
#include "stage/buffer.hpp"

namespace cistern::ckpt {

/// See Backend::open_segment. An empty one lends nothing.
using SegmentOpener = std::function<stage::SegmentHandle(const std::string& path, uint64_t offset)>;

class PartReader {
 public:
  /// `file` must outlive the reader. EIO or ENOENT if the file is not there at its size.
  static Result<PartReader> open(const std::string& directory, const ManifestFile& file,
                                 SegmentOpener open_segment = {});

  /// EIO if the file is damaged, in which case `into` holds nothing useful.
  Status read(uint64_t offset, ByteSpan into);
  /// Checks the chunks of a range, and keeps none.
  Status verify(uint64_t offset, uint64_t length);

 private:
  PartReader(Fd fd, std::string path, const ManifestFile& file, SegmentOpener open_segment)
      : fd_(std::move(fd)),
        path_(std::move(path)),
        file_(&file),
        open_segment_(std::move(open_segment)) {}

  [[nodiscard]] uint64_t size_of(uint64_t chunk) const;
  Status cache_chunk(uint64_t chunk);
  /// `into` ends where a chunk does.
  Status read_chunks(uint64_t first, ByteSpan into);
  Status try_chunks(uint64_t first, ByteSpan into);
  Result<size_t> read_some(uint64_t offset, ByteSpan into);

  Fd fd_;
  std::string path_;
  const ManifestFile* file_;
  SegmentOpener open_segment_;
  stage::SegmentHandle segment_;
  /// Where the loan starts in the file.
  uint64_t segment_start_ = 0;
  /// The last chunk that was wanted only in part.
  std::optional<uint64_t> cached_chunk_;
  Bytes cache_;
};

/// EIO if the manifest lacks it.
Result<const ManifestFile*> find_file(const Manifest& manifest, const std::string& name);

}  // namespace cistern::ckpt
