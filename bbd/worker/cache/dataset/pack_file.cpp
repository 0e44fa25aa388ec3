#include "bbd/worker/cache/dataset/pack_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <memory>

#include "common/base/checksum.hpp"
#include "common/system/io_buffer.hpp"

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

Status clear_cache_directory(store::Disk& disk, const std::string& kept) {
  TRY_LET(names, disk.list());
  for (const std::string& name : names) {
    if (name != kept) TRY(disk.remove(name));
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
  PackFile pack;
  const int directory = cache_directory.get();
  pack.cache_directory_ = store::make_posix_disk(std::move(cache_directory));
  if (alone) TRY(clear_cache_directory(*pack.cache_directory_, name));
  pack.file_ = Fd(::openat(directory, name.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!pack.file_) return fail_errno("cannot open the dataset's file on the node");
  ::posix_fadvise(pack.file_.get(), 0, 0, POSIX_FADV_RANDOM);
  TRY_LET(data, pack.cache_directory_->open(name, store::IfAbsent::kFail));
  pack.data_ = std::move(data);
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

/// A checksum covers a whole granule, so a range that has part of one is read elsewhere and copied.
Status PackFile::read_checked(uint64_t offset, ByteSpan into) const {
  if (offset % kGranuleBytes == 0 && into.size() % kGranuleBytes == 0)
    return read_granules(offset, into);
  const std::shared_ptr<IoBuffer> buffer = take_io_buffer();
  while (!into.empty()) {
    const uint64_t skip = offset % kGranuleBytes;
    const uint64_t length = std::min(into.size(), sizeof(IoBuffer) - skip);
    const uint64_t whole = divide_up(skip + length, kGranuleBytes) * kGranuleBytes;
    const ByteSpan granules =
        ByteSpan(buffer->bytes).first(std::min(whole, pack_bytes_ - (offset - skip)));
    TRY(read_granules(offset - skip, granules));
    copy_bytes(granules.subspan(skip, length), into);
    offset += length;
    into = into.subspan(length);
  }
  return kDone;
}

Status PackFile::read_granules(uint64_t offset, ByteSpan into) const {
  std::vector<uint32_t> checksums(divide_up(into.size(), kGranuleBytes));
  TRY(read_whole(file_.get(), checksum_position(offset),
                 std::as_writable_bytes(std::span(checksums))));
  TRY_LET(length, data_->read_either_way(data_start_ + offset, into));
  if (length < into.size()) return fail(EIO);
  if (checksum_granules(offset, into) == checksums) return kDone;
  return fail(EIO, "a block of it fails its checksum");
}

std::vector<uint32_t> PackFile::checksum_granules(uint64_t offset, ByteView bytes) const {
  std::vector<uint32_t> checksums;
  for (uint64_t at = 0; at < bytes.size(); at += kGranuleBytes) {
    const ByteView granule = bytes.subspan(at, std::min(kGranuleBytes, bytes.size() - at));
    checksums.push_back(crc32c(granule, seed_for(offset + at)));
  }
  return checksums;
}

Status PackFile::write(uint64_t chunk, ByteView bytes) const {
  const uint64_t offset = chunk * kPackChunkBytes;
  TRY(data_->start_write(data_start_ + offset, bytes, 0));
  const std::vector<uint32_t> checksums = checksum_granules(offset, bytes);
  TRY(data_->finish_writes());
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
