#include "libckpt/restore/part_reader.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "common/base/checksum.hpp"
#include "common/base/text.hpp"
#include "stage/posix/client_cache.hpp"

namespace cistern::ckpt {
namespace {

/// The size of a local read. It is small so that the bytes are checksummed while they are still in
/// the core's own cache.
constexpr size_t kStepBytes = 256 * kKiB;
/// The size of a read from another node. It is large so that many bytes are in flight at once.
constexpr uint64_t kChunksPerRead = 4;

}  // namespace

Result<PartReader> PartReader::open(const std::string& directory, const ManifestFile& file,
                                    SegmentOpener open_segment) {
  std::string path = join_path(directory, file.name);
  // This node's client may remember the file as it was while other nodes were still writing it.
  TRY_LET(fd, stage::past_cache([&] { return open_file(path, O_RDONLY | O_NONBLOCK); }, path));
  const auto found = stage::stat_at_server(fd.get(), "", AT_EMPTY_PATH);
  if (!found) return found.error().within(quote(path));
  if (!S_ISREG(found->stx_mode) || found->stx_size != file.size) {
    return fail(EIO, "{} has {} bytes, but was saved with {}", quote(path), found->stx_size,
                file.size);
  }
  if (file.checksums.size() != divide_up(file.size, kChunkBytes)) {
    return fail(EIO, "the manifest misdescribes {}", quote(path));
  }
  return PartReader(std::move(fd), std::move(path), file, std::move(open_segment));
}

Status PartReader::read(uint64_t offset, ByteSpan into) {
  if (offset > file_->size || into.size() > file_->size - offset) {
    return fail(EIO, "the manifest misdescribes {}", quote(path_));
  }
  while (!into.empty()) {
    const uint64_t chunk = offset / kChunkBytes;
    const uint64_t skip = offset % kChunkBytes;
    ByteSpan target = into.first(std::min<uint64_t>(into.size(), size_of(chunk) - skip));
    if (target.size() == kChunkBytes) {
      target = into.first(std::min(into.size() / kChunkBytes, kChunksPerRead) * kChunkBytes);
    }
    if (target.size() >= size_of(chunk)) {
      TRY(read_chunks(chunk, target));
    } else {
      TRY(cache_chunk(chunk));
      copy_bytes(ByteView(cache_).subspan(skip, target.size()), target);
    }
    offset += target.size();
    into = into.subspan(target.size());
  }
  return kDone;
}

Status PartReader::verify(uint64_t offset, uint64_t length) {
  for (uint64_t chunk = offset / kChunkBytes; chunk * kChunkBytes < offset + length; ++chunk) {
    TRY(cache_chunk(chunk));
  }
  return kDone;
}

uint64_t PartReader::size_of(uint64_t chunk) const {
  return std::min(kChunkBytes, file_->size - (chunk * kChunkBytes));
}

Status PartReader::cache_chunk(uint64_t chunk) {
  if (cached_chunk_ == chunk) return kDone;
  cached_chunk_.reset();
  cache_.resize(size_of(chunk));
  TRY(read_chunks(chunk, cache_));
  cached_chunk_ = chunk;
  return kDone;
}

Status PartReader::read_chunks(uint64_t first, ByteSpan into) {
  Status read = try_chunks(first, into);
  // The buffer may have moved the bytes out of the segment that is open here. So try again through
  // the mount, which always finds them.
  if (!read && std::exchange(open_segment_, nullptr)) read = try_chunks(first, into);
  return read;
}

Status PartReader::try_chunks(uint64_t first, ByteSpan into) {
  ByteView unsummed;
  for (uint64_t chunk = first; !into.empty() || !unsummed.empty(); ++chunk) {
    uint32_t checksum = 0;
    uint64_t summed = 0;
    while (summed < size_of(chunk)) {
      if (unsummed.empty()) {
        const auto length = read_some((chunk * kChunkBytes) + summed, into);
        if (!length) return length.error().within("cannot read " + quote(path_));
        if (*length == 0) break;
        unsummed = into.first(*length);
        into = into.subspan(*length);
      }
      const size_t length = std::min<uint64_t>(unsummed.size(), size_of(chunk) - summed);
      checksum = crc32c(unsummed.first(length), checksum);
      unsummed = unsummed.subspan(length);
      summed += length;
    }
    if (summed < size_of(chunk) || checksum != file_->checksums[chunk]) {
      return fail(EIO, "{} fails its checksum in the MiB from byte {}", quote(path_),
                  chunk * kChunkBytes);
    }
  }
  return kDone;
}

Result<size_t> PartReader::read_some(uint64_t offset, ByteSpan into) {
  const ByteSpan step = into.first(std::min(into.size(), kStepBytes));
  if (!open_segment_) return read_at(fd_.get(), offset, step);
  if (offset < segment_start_ || offset - segment_start_ >= segment_.length) {
    segment_ = open_segment_(path_, offset);
    segment_start_ = offset;
  }
  const uint64_t skip = offset - segment_start_;
  if (!segment_.is_remote) into = step;
  into = into.first(std::min<uint64_t>(into.size(), segment_.length - skip));
  return segment_.file ? read_at(segment_.file.get(), segment_.offset + skip, into)
                       : read_at(fd_.get(), offset, into);
}

Result<const ManifestFile*> find_file(const Manifest& manifest, const std::string& name) {
  const auto file = std::ranges::lower_bound(manifest.files, name, {}, &ManifestFile::name);
  if (file == manifest.files.end() || file->name != name) {
    return fail(EIO, "its manifest lacks {}", quote(name));
  }
  return &*file;
}

}  // namespace cistern::ckpt
