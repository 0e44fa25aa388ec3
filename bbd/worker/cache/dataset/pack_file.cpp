#include "bbd/worker/cache/dataset/pack_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <memory>

#include "bbd/worker/store/direct_read.hpp"
#include "bbd/worker/store/disk.hpp"
#include "common/base/checksum.hpp"
#include "common/runtime/huge_memory.hpp"

namespace cistern::dataset {
namespace {

constexpr uint64_t kGranuleBytes = 16 * kKiB;
/// The number of the file's layout. It is part of the file's name, so a file with another layout is
/// treated like another version of the dataset.
constexpr int kLayout = 1;
constexpr std::byte kPresent{1};
constexpr std::byte kAbsent{0};

Status read_whole(int fd, uint64_t offset, ByteSpan into) {
  TRY_LET(length, read_at(fd, offset, into));
  return length == into.size() ? Status(kDone) : fail(EIO);
}

/// Returns this thread's buffer, which holds one chunk.
ByteSpan read_buffer() {
  thread_local const auto memory = std::make_unique<HugeMemory<kPackChunkBytes>>();
  return memory->bytes;
}

Status clear_cache_directory(const Fd& cache_directory, const std::string& kept) {
  const auto disk = store::make_posix_disk(Fd(::fcntl(cache_directory.get(), F_DUPFD_CLOEXEC, 0)));
  TRY_LET(names, disk->list());
  for (const std::string& name : names) {
    if (name != kept) TRY(disk->remove(name));
  }
  return kDone;
}

bool set_lock(int fd, uint64_t chunk, short type) {
  struct flock range{};
  range.l_type = type;
  range.l_start = static_cast<off_t>(chunk);
  range.l_len = 1;
  return ::fcntl(fd, F_OFD_SETLK, &range) == 0 || (errno != EAGAIN && errno != EACCES);
}

}  // namespace

Result<PackFile> PackFile::open(Fd cache_directory, uint64_t digest, uint64_t pack_bytes,
                                bool alone, uint64_t max_bytes) {
  const std::string name = fmt::format("pack-{}-{:016x}", kLayout, digest);
  if (alone) TRY(clear_cache_directory(cache_directory, name));
  PackFile pack;
  pack.file_ =
      Fd(::openat(cache_directory.get(), name.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!pack.file_) return fail_errno("cannot open the dataset's file on the node");
  pack.cache_directory_ = std::move(cache_directory);
  pack.digest_ = digest;
  pack.pack_bytes_ = pack_bytes;
  pack.chunks_ = divide_up(pack_bytes, kPackChunkBytes);
  pack.data_start_ = divide_up(pack.checksum_position(pack.chunks_ * kPackChunkBytes), kMiB) * kMiB;
  TRY_LET(present, pack.list_chunks());
  const uint64_t stored =
      static_cast<uint64_t>(std::ranges::count(present, true)) * kPackChunkBytes;
  if (alone && std::min(stored, pack_bytes) > max_bytes && ::ftruncate(pack.file_.get(), 0) != 0)
    return fail_errno("cannot empty the dataset's file on the node");
  return pack;
}

Result<std::vector<bool>> PackFile::list_chunks() const {
  Bytes flags(chunks_);
  TRY_LET(length, read_at(file_.get(), 0, flags));
  std::vector<bool> present(chunks_);
  for (size_t chunk = 0; chunk < length; ++chunk) present[chunk] = flags[chunk] == kPresent;
  return present;
}

bool PackFile::has(uint64_t chunk) const {
  std::byte flag = kAbsent;
  return read_whole(file_.get(), chunk, {&flag, 1}) && flag == kPresent;
}

Status PackFile::read(uint64_t offset, ByteSpan into) const {
  const Status checked = read_checked(offset, into);
  if (!checked) std::ignore = write_at(file_.get(), offset / kPackChunkBytes, {&kAbsent, 1});
  return checked;
}

/// Reads whole granules, since a checksum covers a whole one, and copies out the bytes wanted.
Status PackFile::read_checked(uint64_t offset, ByteSpan into) const {
  const uint64_t begin = offset / kGranuleBytes * kGranuleBytes;
  const uint64_t end = offset + into.size();
  std::vector<uint32_t> checksums(divide_up(end - begin, kGranuleBytes));
  TRY(read_whole(file_.get(), checksum_position(begin),
                 std::as_writable_bytes(std::span(checksums))));
  TRY_LET(rest, read_granules(begin, checksums.size() * kGranuleBytes));
  for (uint64_t at = begin; const uint32_t checksum : checksums) {
    const ByteView granule = rest.first(std::min(kGranuleBytes, rest.size()));
    if (crc32c(granule, seed_for(at)) != checksum)
      return fail(EIO, "a block of it fails its checksum");
    const uint64_t from = std::max(at, offset);
    const uint64_t length = std::min(at + granule.size(), end) - from;
    copy_bytes(granule.subspan(from - at, length), into.subspan(from - offset));
    rest = rest.subspan(granule.size());
    at += granule.size();
  }
  return kDone;
}

/// The mount's page cache is about to have these bytes, so a large read leaves none of them in the
/// device's page cache.
Result<ByteView> PackFile::read_granules(uint64_t offset, uint64_t length) const {
  const ByteSpan bytes = read_buffer().first(std::min(length, pack_bytes_ - offset));
  const uint64_t position = data_start_ + offset;
  if (store::read_direct(file_.get(), position, read_buffer().first(length)) >= bytes.size())
    return ByteView(bytes);
  TRY(read_whole(file_.get(), position, bytes));
  if (length >= store::kMinDirectBytes)
    ::posix_fadvise(file_.get(), static_cast<off_t>(position), std::ssize(bytes),
                    POSIX_FADV_DONTNEED);
  return ByteView(bytes);
}

Status PackFile::write(uint64_t chunk, ByteView bytes) const {
  const uint64_t offset = chunk * kPackChunkBytes;
  std::vector<uint32_t> checksums;
  for (uint64_t at = 0; at < bytes.size(); at += kGranuleBytes) {
    const ByteView granule = bytes.subspan(at, std::min(kGranuleBytes, bytes.size() - at));
    checksums.push_back(crc32c(granule, seed_for(offset + at)));
  }
  TRY(write_at(file_.get(), data_start_ + offset, bytes));
  TRY(write_at(file_.get(), checksum_position(offset), std::as_bytes(std::span(checksums))));
  return write_at(file_.get(), chunk, {&kPresent, 1});
}

bool PackFile::try_lock(uint64_t chunk) const { return set_lock(file_.get(), chunk, F_WRLCK); }

void PackFile::unlock(uint64_t chunk) const { set_lock(file_.get(), chunk, F_UNLCK); }

uint64_t PackFile::checksum_position(uint64_t offset) const {
  return chunks_ + (offset / kGranuleBytes * sizeof(uint32_t));
}

/// The seed depends on the version and the offset, so that neither a hole nor bytes from another
/// offset pass the checksum.
uint32_t PackFile::seed_for(uint64_t offset) const {
  const std::array inputs{digest_, offset};
  return crc32c(std::as_bytes(std::span(inputs)));
}

}  // namespace cistern::dataset
