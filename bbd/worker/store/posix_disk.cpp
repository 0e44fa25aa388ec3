#include <dirent.h>
#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cstdio>

#include "bbd/worker/store/direct_read.hpp"
#include "bbd/worker/store/disk.hpp"

namespace cistern::store {
namespace {

Status checked(int returned) { return returned == 0 ? Status(kDone) : Status(fail(errno)); }

class PosixDiskFile final : public DiskFile {
 public:
  explicit PosixDiskFile(Fd fd) : fd_(std::move(fd)) {}

  Result<size_t> read(uint64_t offset, ByteSpan into) override {
    return read_at(fd_.get(), offset, into);
  }
  size_t read_direct(uint64_t offset, ByteSpan into) override {
    return store::read_direct(fd_.get(), offset, into);
  }
  Status write(uint64_t offset, ByteView bytes) override {
    return write_at(fd_.get(), offset, bytes);
  }
  Status punch(uint64_t offset, uint64_t length) override {
    return checked(::fallocate(fd_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                               static_cast<off_t>(offset), static_cast<off_t>(length)));
  }
  Status truncate(uint64_t length) override {
    return checked(::ftruncate(fd_.get(), static_cast<off_t>(length)));
  }
  void write_behind() override { ::sync_file_range(fd_.get(), 0, 0, SYNC_FILE_RANGE_WRITE); }
  Status sync() override { return checked(::fdatasync(fd_.get())); }

 private:
  Fd fd_;
};

class PosixDisk final : public Disk {
 public:
  explicit PosixDisk(Fd directory) : directory_(std::move(directory)) {}

  Result<std::unique_ptr<DiskFile>> open(const std::string& name, IfAbsent absent) override {
    const int flags = O_RDWR | O_CLOEXEC | (absent == IfAbsent::kCreate ? O_CREAT : 0);
    Fd fd(::openat(directory_.get(), name.c_str(), flags, 0600));
    if (!fd) return fail_errno("cannot open {} on the device", name);
    return std::unique_ptr<DiskFile>(std::make_unique<PosixDiskFile>(std::move(fd)));
  }

  Result<Fd> open_descriptor(const std::string& name) override {
    Fd fd(::openat(directory_.get(), name.c_str(), O_RDONLY | O_CLOEXEC));
    if (!fd) return fail_errno("cannot open {} on the device", name);
    return fd;
  }

  Result<std::vector<std::string>> list() override {
    const int fd = ::openat(directory_.get(), ".", O_RDONLY | O_CLOEXEC);
    const std::unique_ptr<DIR, int (*)(DIR*)> stream(fd < 0 ? nullptr : ::fdopendir(fd),
                                                     ::closedir);
    if (!stream) return fail_errno("cannot list the device");
    std::vector<std::string> names;
    while (const dirent* entry = ::readdir(stream.get())) {
      if (entry->d_name[0] != '.') names.emplace_back(&entry->d_name[0]);
    }
    return names;
  }

  Status rename(const std::string& from, const std::string& to) override {
    return checked(::renameat(directory_.get(), from.c_str(), directory_.get(), to.c_str()));
  }
  Status remove(const std::string& name) override {
    return checked(::unlinkat(directory_.get(), name.c_str(), 0));
  }
  Status sync() override { return checked(::fsync(directory_.get())); }

  Result<uint64_t> free_bytes() override {
    struct statvfs figures{};
    TRY(checked(::fstatvfs(directory_.get(), &figures)));
    return figures.f_bavail * figures.f_frsize;
  }

 private:
  Fd directory_;
};

}  // namespace

std::unique_ptr<Disk> make_posix_disk(Fd directory) {
  return std::make_unique<PosixDisk>(std::move(directory));
}

}  // namespace cistern::store
