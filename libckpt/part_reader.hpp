// Reads ranges of a saved part, and lets no byte out that has not passed its checksum.
#pragma once

#include <optional>

#include "common/manifest.hpp"
#include "common/posix.hpp"

namespace cistern::ckpt {

class PartReader {
 public:
  /// `file` must outlive the reader.
  static Result<PartReader> open(const std::string& directory, const ManifestFile& file);

  /// EIO if the part is damaged, in which case `into` holds nothing useful.
  Status read(uint64_t offset, ByteSpan into);

 private:
  PartReader(Fd fd, std::string path, const ManifestFile& file)
      : fd_(std::move(fd)), path_(std::move(path)), file_(&file) {}

  Status read_chunk(uint64_t chunk, ByteSpan into) const;

  Fd fd_;
  std::string path_;
  const ManifestFile* file_;
  /// The last chunk that was wanted only in part.
  std::optional<uint64_t> cached_chunk_;
  Bytes cache_;
};

}  // namespace cistern::ckpt
