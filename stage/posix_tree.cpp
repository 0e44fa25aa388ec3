#include "stage/posix_tree.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <filesystem>

#include "common/checksum.hpp"
#include "common/directory.hpp"
#include "common/posix.hpp"
#include "common/text.hpp"
#include "common/unforked.hpp"
#include "common/units.hpp"
#include "stage/drafts.hpp"

namespace cistern::stage {
namespace {

constexpr size_t kStreamingBytes = kMiB;
constexpr size_t kEntriesPerPage = 1024;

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

Info info_of(const struct stat& found) {
  const auto size = static_cast<uint64_t>(found.st_size);
  const std::array<uint64_t, 2> identity{found.st_dev, found.st_ino};
  return {.kind = kind_of(found.st_mode),
          .permissions = found.st_mode & ALLPERMS,
          .size = size,
          .mtime_ns = to_nanoseconds(found.st_mtim),
          .links = static_cast<uint32_t>(found.st_nlink),
          .identity = fingerprint(text_of(std::as_bytes(std::span(identity)))),
          .sparse = is_sparse(size, static_cast<uint64_t>(found.st_blocks) * S_BLKSIZE)};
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

  void keep_from_children() { unforked_.emplace(fd_.get()); }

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
      ::sync_file_range(fd_.get(), static_cast<off_t>(offset), std::ssize(bytes),
                        SYNC_FILE_RANGE_WRITE);
      streamed_ = streamed_ || bytes.size() >= kStreamingBytes;
      return kDone;
    });
  }

  Async<> resize(uint64_t size) override {
    return pool_.run([this, size] {
      return checked(::ftruncate(fd_.get(), static_cast<off_t>(size)), "set the size of", path_);
    });
  }

  Async<Stretch> find_data(Stretch within) override {
    return pool_.run([this, within]() -> Result<Stretch> {
      const off_t begin = ::lseek(fd_.get(), static_cast<off_t>(within.begin), SEEK_DATA);
      if (begin < 0) return errno == ENXIO ? Stretch{within.end, within.end} : within;
      const off_t end = ::lseek(fd_.get(), begin, SEEK_HOLE);
      return Stretch{std::min(static_cast<uint64_t>(begin), within.end),
                     end <= begin ? within.end : std::min(static_cast<uint64_t>(end), within.end)};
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
  std::optional<Unforked> unforked_;
  std::string path_;
  bool streamed_ = false;
};

class PosixListing final : public Listing {
 public:
  PosixListing(Pool& pool, DIR* stream, std::string path)
      : pool_(pool), stream_(stream, ::closedir), path_(std::move(path)) {}

  Async<std::vector<Entry>> next() override {
    return pool_.run([this] { return read_page(); });
  }

 private:
  /// Lustre and NFS fetch attributes ahead for those who ask in the directory's own order.
  Result<std::vector<Entry>> read_page() {
    std::vector<Entry> page;
    while (page.size() < kEntriesPerPage) {
      errno = 0;
      const dirent* entry = ::readdir(stream_.get());
      if (entry == nullptr && errno != 0) return cannot(errno, "list", path_);
      if (entry == nullptr) break;
      const std::string name = entry->d_name;
      if (name != "." && name != "..") page.push_back({name, stat(name)});
    }
    std::ranges::sort(page, {}, &Entry::name);
    return page;
  }

  Result<Info> stat(const std::string& name) {
    struct stat found{};
    const int directory = ::dirfd(stream_.get());
    if (directory >= 0 && ::fstatat(directory, name.c_str(), &found, AT_SYMLINK_NOFOLLOW) == 0)
      return info_of(found);
    const int error = errno;
    return cannot(error, "find", join_path(path_, name));
  }

  Pool& pool_;
  std::unique_ptr<DIR, int (*)(DIR*)> stream_;
  std::string path_;
};

/// Going to the pool and back costs more than most calls do, so a batch goes there as one.
class PosixDrafts final : public Drafts {
 public:
  PosixDrafts(Tree& tree, Pool& pool) : Drafts(tree), pool_(pool) {}

  Task<> store(std::span<Cargo> cargoes, const Terms& terms) override {
    co_await pool_.run([&] {
      InlinePool here;
      const auto tree = make_posix_tree(here);
      run_blocking(Drafts(*tree).store(cargoes, terms));
      return kDone;
    });
  }

 private:
  Pool& pool_;
};

class PosixTree final : public Tree {
 public:
  explicit PosixTree(Pool& pool) : pool_(pool), drafts_(*this, pool) {}

  Async<Info> stat(const std::string& path, Links links) override {
    return pool_.run([&path, links]() -> Result<Info> {
      struct stat found{};
      const int flags = links == Links::kKeep ? AT_SYMLINK_NOFOLLOW : 0;
      TRY(checked(::fstatat(AT_FDCWD, path.c_str(), &found, flags), "find", path));
      return info_of(found);
    });
  }

  Async<std::vector<std::string>> list(const std::string& directory) override {
    return pool_.run([&] { return list_directory(directory); });
  }

  Async<std::unique_ptr<Listing>> scan(const std::string& directory) override {
    return pool_.run([&]() -> Result<std::unique_ptr<Listing>> {
      DIR* stream = ::opendir(directory.c_str());
      if (stream == nullptr) return cannot(errno, "list", directory);
      return std::unique_ptr<Listing>(std::make_unique<PosixListing>(pool_, stream, directory));
    });
  }

  Task<> load(std::span<Cargo> cargoes) override {
    co_await pool_.run([&] {
      InlinePool here;
      PosixTree tree(here);
      run_blocking(tree.Tree::load(cargoes));
      return kDone;
    });
  }

  Receiver& receiver() override { return drafts_; }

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

  Async<> link(const std::string& existing, const std::string& path) override {
    return pool_.run([&]() -> Status {
      if (::link(existing.c_str(), path.c_str()) == 0) return kDone;
      return cannot(errno == EPERM || errno == ENOSYS ? ENOTSUP : errno, "make", path);
    });
  }

  Async<> stamp(const std::string& path, const Info& info) override {
    return pool_.run([&]() -> Status {
      const std::array<timespec, 2> times{{{0, UTIME_OMIT}, to_timespec(info.mtime_ns)}};
      if (info.kind == Kind::kSymlink) {  // Not every file system can.
        ::utimensat(AT_FDCWD, path.c_str(), times.data(), AT_SYMLINK_NOFOLLOW);
        return kDone;
      }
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
      auto file = std::make_unique<PosixFile>(pool_, std::move(fd), path);
      file->keep_from_children();
      return std::unique_ptr<File>(std::move(file));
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
  PosixDrafts drafts_;
};

}  // namespace

std::unique_ptr<Tree> make_posix_tree(Pool& pool) { return std::make_unique<PosixTree>(pool); }

}  // namespace cistern::stage
