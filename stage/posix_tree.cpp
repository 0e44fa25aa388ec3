#include "stage/posix_tree.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <filesystem>

#include "common/posix.hpp"
#include "common/text.hpp"
#include "common/units.hpp"

namespace cistern::stage {
namespace {

constexpr size_t kStreamingBytes = kMiB;

Error cannot(int code, std::string_view verb, const std::string& path) {
  return fail(code).within(fmt::format("cannot {} {}", verb, quote(path)));
}

Status checked(int returned, std::string_view verb, const std::string& path) {
  if (returned != 0) return cannot(errno, verb, path);
  return kDone;
}

int flags_for(Access access) {
  if (access == Access::kRead) return O_RDONLY;
  return O_WRONLY | O_NOFOLLOW | (access == Access::kCreate ? O_CREAT | O_EXCL : 0);
}

Result<Fd> open_locked(const std::string& path) {
  for (;;) {
    TRY_LET(fd, open_file(path, O_RDWR | O_CREAT | O_NOFOLLOW, 0666));
    struct flock whole{};
    whole.l_type = F_WRLCK;
    if (::fcntl(fd.get(), F_OFD_SETLK, &whole) != 0) {
      const int error = errno == EACCES ? EAGAIN : errno;
      if (error != EAGAIN) ::unlink(path.c_str());  // This file system has no locks.
      return cannot(error, "lock", path);
    }
    // Its last holder may have removed it meanwhile.
    struct stat opened{};
    struct stat named{};
    const bool found = ::fstat(fd.get(), &opened) == 0 && ::stat(path.c_str(), &named) == 0;
    if (found && opened.st_ino == named.st_ino) return std::move(fd);
    if (!found && errno != ENOENT && errno != ESTALE) return cannot(errno, "lock", path);
  }
}

class PosixFile final : public File {
 public:
  PosixFile(Pool& pool, Fd fd, std::string path)
      : pool_(pool), fd_(std::move(fd)), path_(std::move(path)) {}

  Async<size_t> read(uint64_t offset, ByteSpan into) override {
    return pool_.run([this, offset, into]() -> Result<size_t> {
      const auto length = read_at(fd_.get(), offset, into);
      if (!length) return cannot(length.code(), "read", path_);
      return *length;
    });
  }

  Async<> write(uint64_t offset, ByteView bytes) override {
    return pool_.run([this, offset, bytes]() -> Status {
      const Status written = write_at(fd_.get(), offset, bytes);
      if (!written) return cannot(written.code(), "write", path_);
      // Storage then works while the rest is copied, and not only at the sync.
      if (bytes.size() >= kStreamingBytes) {
        streamed_ = true;
        ::sync_file_range(fd_.get(), static_cast<off_t>(offset), std::ssize(bytes),
                          SYNC_FILE_RANGE_WRITE);
      }
      return kDone;
    });
  }

  Async<> sync() override {
    return pool_.run([this]() -> Status {
      TRY(checked(::fsync(fd_.get()), "sync", path_));
      // Nobody here will read it, and the next write gets these pages faster than fresh ones.
      if (streamed_) ::posix_fadvise(fd_.get(), 0, 0, POSIX_FADV_DONTNEED);
      return kDone;
    });
  }

 private:
  Pool& pool_;
  Fd fd_;
  std::string path_;
  bool streamed_ = false;
};

class PosixTree final : public Tree {
 public:
  explicit PosixTree(Pool& pool) : pool_(pool) {}

  Async<Info> stat(const std::string& path, Links links) override {
    return pool_.run([&path, links]() -> Result<Info> {
      struct stat found{};
      const int flags = links == Links::kKeep ? AT_SYMLINK_NOFOLLOW : 0;
      TRY(checked(::fstatat(AT_FDCWD, path.c_str(), &found, flags), "find", path));
      return Info{kind_of(found.st_mode), found.st_mode & ALLPERMS,
                  static_cast<uint64_t>(found.st_size), to_nanoseconds(found.st_mtim)};
    });
  }

  Async<std::vector<std::string>> list(const std::string& directory) override {
    return pool_.run([&]() -> Result<std::vector<std::string>> {
      std::vector<std::string> names;
      std::error_code error;
      for (std::filesystem::directory_iterator entry(directory, error), end; !error && entry != end;
           entry.increment(error)) {
        names.push_back(entry->path().filename());
      }
      if (error) return cannot(error.value(), "list", directory);
      std::ranges::sort(names);
      return names;
    });
  }

  Async<std::string> read_symlink(const std::string& path) override {
    return pool_.run([&]() -> Result<std::string> {
      std::error_code error;
      std::string target = std::filesystem::read_symlink(path, error);
      if (error) return cannot(error.value(), "read the link", path);
      return target;
    });
  }

  Async<std::unique_ptr<File>> open(const std::string& path, Access access) override {
    return pool_.run([this, &path, access]() -> Result<std::unique_ptr<File>> {
      TRY_LET(fd, open_file(path, flags_for(access), 0600));
      return std::unique_ptr<File>(std::make_unique<PosixFile>(pool_, std::move(fd), path));
    });
  }

  Async<> make_directory(const std::string& path) override {
    return pool_.run([&] { return checked(::mkdir(path.c_str(), 0777), "make", path); });
  }

  Async<> make_symlink(const std::string& target, const std::string& path) override {
    return pool_.run(
        [&] { return checked(::symlink(target.c_str(), path.c_str()), "make", path); });
  }

  Async<> stamp(const std::string& path, const Info& info) override {
    return pool_.run([&]() -> Status {
      const std::array<timespec, 2> times{{{0, UTIME_OMIT}, to_timespec(info.mtime_ns)}};
      TRY(checked(::utimensat(AT_FDCWD, path.c_str(), times.data(), 0), "set the time of", path));
      mode_t permissions = info.permissions;
      struct stat found{};
      // A directory in a project space inherits the bit that keeps its files in the project's
      // group.
      if (info.kind == Kind::kDirectory && ::stat(path.c_str(), &found) == 0) {
        permissions |= found.st_mode & S_ISGID;
      }
      return checked(::chmod(path.c_str(), permissions), "set the mode of", path);
    });
  }

  Async<> rename(const std::string& from, const std::string& to) override {
    return pool_.run([&] { return checked(::rename(from.c_str(), to.c_str()), "replace", to); });
  }

  Async<> exchange(const std::string& one, const std::string& other) override {
    return pool_.run([&] {
      return checked(::renameat2(AT_FDCWD, one.c_str(), AT_FDCWD, other.c_str(), RENAME_EXCHANGE),
                     "replace", other);
    });
  }

  Async<> remove(const std::string& path) override {
    return pool_.run([&] { return checked(std::remove(path.c_str()), "remove", path); });
  }

  Async<> sync_directory(const std::string& path) override {
    return pool_.run([&] { return cistern::sync_directory(path); });
  }

  Async<std::unique_ptr<File>> lock(const std::string& path) override {
    return pool_.run([this, &path]() -> Result<std::unique_ptr<File>> {
      TRY_LET(fd, open_locked(path));
      return std::unique_ptr<File>(std::make_unique<PosixFile>(pool_, std::move(fd), path));
    });
  }

  Task<std::string> real_path(const std::string& path) override {
    return pool_.run([&] {
      std::error_code error;
      const std::string real = std::filesystem::weakly_canonical(path, error);
      return error ? path : real;
    });
  }

 private:
  Pool& pool_;
};

}  // namespace

std::unique_ptr<Tree> make_posix_tree(Pool& pool) { return std::make_unique<PosixTree>(pool); }

}  // namespace cistern::stage
