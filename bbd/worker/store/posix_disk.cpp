#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cstdio>

#include "bbd/worker/store/posix_file.hpp"

namespace cistern::store {
namespace {

bool is_memory(const Fd& directory) {
  struct statfs figures{};
  return ::fstatfs(directory.get(), &figures) == 0 && figures.f_type == TMPFS_MAGIC;
}

class PosixDisk final : public Disk {
 public:
  PosixDisk(Fd directory, size_t depth)
      : directory_(std::move(directory)),
        queue_(is_memory(directory_) ? nullptr : std::make_unique<WriteQueue>(depth)) {}

  Result<std::unique_ptr<DiskFile>> open(const std::string& name, IfAbsent absent) override {
    const int flags = O_RDWR | O_CLOEXEC | (absent == IfAbsent::kCreate ? O_CREAT : 0);
    Fd fd(::openat(directory_.get(), name.c_str(), flags, 0600));
    if (!fd) return fail_errno("cannot open {} on the device", name);
    return make_posix_file(std::move(fd), queue_.get());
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
    return status_of_call(::renameat(directory_.get(), from.c_str(), directory_.get(), to.c_str()));
  }
  Status remove(const std::string& name) override {
    return status_of_call(::unlinkat(directory_.get(), name.c_str(), 0));
  }
  Status sync() override { return status_of_call(::fsync(directory_.get())); }

  Result<uint64_t> free_bytes() override {
    struct statvfs figures{};
    TRY(status_of_call(::fstatvfs(directory_.get(), &figures)));
    return figures.f_bavail * figures.f_frsize;
  }

 private:
  Fd directory_;
  std::unique_ptr<WriteQueue> queue_;
};

}  // namespace

std::unique_ptr<Disk> make_posix_disk(Fd directory, size_t depth) {
  return std::make_unique<PosixDisk>(std::move(directory), depth);
}

}  // namespace cistern::store
