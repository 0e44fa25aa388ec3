#include "libckpt/part_reader.hpp"

#include <fcntl.h>

#include <algorithm>

#include "common/checksum.hpp"
#include "common/text.hpp"

namespace cistern::ckpt {

Result<PartReader> PartReader::open(const std::string& directory, const ManifestFile& file) {
  std::string path = join_path(directory, file.name);
  TRY_LET(fd, open_file(path, O_RDONLY));
  return PartReader(std::move(fd), std::move(path), file);
}

Status PartReader::read(uint64_t offset, ByteSpan into) {
  if (offset > file_->size || into.size() > file_->size - offset ||
      file_->checksums.size() != divide_up(file_->size, kChunkBytes)) {
    return fail(EIO, "the manifest misdescribes {}", quote(path_));
  }
  while (!into.empty()) {
    const uint64_t chunk = offset / kChunkBytes;
    const uint64_t skip = offset % kChunkBytes;
    const uint64_t chunk_bytes = std::min(kChunkBytes, file_->size - (offset - skip));
    const ByteSpan target = into.first(std::min<uint64_t>(into.size(), chunk_bytes - skip));
    if (target.size() == chunk_bytes) {
      TRY(read_chunk(chunk, target));
    } else {
      if (std::exchange(cached_chunk_, std::nullopt) != chunk) {
        cache_.resize(chunk_bytes);
        TRY(read_chunk(chunk, cache_));
      }
      cached_chunk_ = chunk;
      std::ranges::copy(ByteView(cache_).subspan(skip, target.size()), target.begin());
    }
    offset += target.size();
    into = into.subspan(target.size());
  }
  return kDone;
}

Status PartReader::read_chunk(uint64_t chunk, ByteSpan into) const {
  const auto length = read_at(fd_.get(), chunk * kChunkBytes, into);
  if (!length) return length.error().within("cannot read " + quote(path_));
  if (*length == into.size() && crc32c(into) == file_->checksums[chunk]) return kDone;
  return fail(EIO, "{} fails its checksum in the MiB from byte {}", quote(path_),
              chunk * kChunkBytes);
}

}  // namespace cistern::ckpt
