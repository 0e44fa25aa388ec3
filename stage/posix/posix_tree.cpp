#include "stage/posix/posix_tree.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <filesystem>

#include "common/base/checksum.hpp"
#include "common/base/text.hpp"
#include "common/base/units.hpp"
#include "common/system/directory.hpp"
#include "common/system/posix.hpp"
#include "common/system/unforked.hpp"
#include "stage/copy/directories.hpp"
#include "stage/posix/client_cache.hpp"
#include "stage/posix/lock.hpp"
#include "stage/posix/modes.hpp"
#include "stage/temp_file_receiver.hpp"

namespace cistern::stage {
namespace {

constexpr size_t kStreamingBytes = kMiB;
constexpr size_t kEntriesPerPage = 1024;
/// Holds Info::written_ns. It is set only on a file whose mtime is earlier than that.
constexpr const char* kWrittenXattr = "user.cistern.written";

using Warn = std::function<void(const std::string&)>;

Error cannot(int code, std::string_view verb, const Location& path) {
  return fail(code).within(fmt::format("cannot {} {}", verb, quote(path)));
}

Status checked(int returned, std::string_view verb, const Location& path) {
  if (returned != 0) return cannot(errno, verb, path);
  return kDone;
}

int flags_for(OpenMode access) {
  if (access == OpenMode::kRead) return O_RDONLY;
  return O_WRONLY | O_NOFOLLOW | (access == OpenMode::kCreate ? O_CREAT | O_EXCL : 0);
}

Info info_of(const struct statx& found) {
  const std::array<uint64_t, 2> identity{makedev(found.stx_dev_major, found.stx_dev_minor),
                                         found.stx_ino};
  return {.kind = kind_of(found.stx_mode),
          .permissions = found.stx_mode & uint32_t{ALLPERMS},
          .size = found.stx_size,
          .mtime_ns = to_nanoseconds({found.stx_mtime.tv_sec, found.stx_mtime.tv_nsec}),
          .links = found.stx_nlink,
          .identity = fingerprint(text_of(std::as_bytes(std::span(identity)))),
          .sparse = is_sparse(found.stx_size, found.stx_blocks * S_BLKSIZE),
          .ctime_ns = to_nanoseconds({found.stx_ctime.tv_sec, found.stx_ctime.tv_nsec}),
          .inode = found.stx_ino};
}

/// `path` is used only in the error message.
Result<Info> info_at(int directory, const char* name, int flags, const Location& path) {
  const auto found = stat_at_server(directory, name, flags);
  if (!found) return cannot(found.code(), "find", path);
  return info_of(*found);
}

Result<Info> stat_path(const Location& path, Links links) {
  revalidate_name(path.text());
  auto found = info_at(AT_FDCWD, path.c_str(), AT_SYMLINK_NOFOLLOW, path);
  if (!found || found->kind != Kind::kSymlink || links == Links::kKeep) return found;
  revalidate_path(path.text());
  return info_at(AT_FDCWD, path.c_str(), 0, path);
}

/// True for the errors of storage that will not keep an attribute. A server with ACLs of its own
/// refuses a chmod, and one that maps all users to one refuses a utimes.
bool is_refusal(int code) {
  return code == EPERM || code == EACCES || code == ENOTSUP || code == ENOSYS || code == EINVAL;
}

Status apply_attributes(const Location& path, const Info& info, const Warn& warn) {
  const std::array<timespec, 2> times{{{0, UTIME_OMIT}, to_timespec(info.mtime_ns)}};
  if (info.kind == Kind::kSymlink) {  // Not every file system can.
    ::utimensat(AT_FDCWD, path.c_str(), times.data(), AT_SYMLINK_NOFOLLOW);
    return kDone;
  }
  if (info.kind == Kind::kFile && info.written_ns > info.mtime_ns)
    ::setxattr(path.c_str(), kWrittenXattr, &info.written_ns, sizeof info.written_ns, 0);
  const Status dated =
      checked(::utimensat(AT_FDCWD, path.c_str(), times.data(), 0), "set the time of", path);
  const Status permitted = set_final_mode(path.text(), info);
  Status set = permitted ? dated : cannot(permitted.code(), "set the mode of", path);
  if (!is_refusal(set.code())) return set;
  warn(fmt::format(
      "the storage at {} refuses to set {} ({}); the data is saved, but check those of what "
      "drained",
      quote(parent_of(path)), permitted ? "times" : "permissions", fail(set.code()).message));
  return kDone;
}

Status check_source(const Fd& source, const Copy& copy) {
  TRY_LET(now, info_at(source.get(), "", AT_EMPTY_PATH, copy.source));
  if (!now.has_contents_of(copy.info)) return changed(copy.source);
  return kDone;
}

/// Opens a copy's source. Another node found it, and this node's client may still have its name
/// cached as an earlier file's.
Result<Fd> open_source(const Copy& copy) {
  return past_cache(
      [&]() -> Result<Fd> {
        TRY_LET(source, open_file(copy.source.text(), O_RDONLY));
        TRY(check_source(source, copy));
        return std::move(source);
      },
      copy.source.text());
}

Status load_whole(Payload& payload) {
  const Copy& copy = payload.copy;
  TRY_LET(source, open_source(copy));
  payload.contents.resize(copy.info.size);
  const auto length = read_at(source.get(), 0, payload.contents);
  if (!length) return cannot(length.code(), "read", copy.source);
  if (*length != payload.contents.size()) return changed(copy.source);
  return check_source(source, copy);
}

/// Destroys `handle` on the pool, since closing waits for the storage.
template <class Handle>
Task<> close_on(ThreadPool& pool, Handle handle) {
  co_await pool.run([&] {
    const Handle closing = std::move(handle);
    return kDone;
  });
}

class PosixFile final : public File {
 public:
  PosixFile(ThreadPool& pool, Fd fd, Location path)
      : pool_(pool), fd_(std::move(fd)), path_(std::move(path)) {}
  PosixFile(ThreadPool& pool, LockedFile locked, Location path)
      : PosixFile(pool, std::move(locked.file), std::move(path)) {
    unforked_.emplace(fd_.get());
    lease_ = std::move(locked.lease);
  }
  ~PosixFile() override {
    unforked_.reset();
    if (fd_) detach(close_on(pool_, LockedFile{std::move(fd_), std::move(lease_)}));
  }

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

  Async<Range> find_data(Range within) override {
    return pool_.run([this, within]() -> Result<Range> {
      const off_t begin = ::lseek(fd_.get(), static_cast<off_t>(within.begin), SEEK_DATA);
      if (begin < 0) return errno == ENXIO ? Range{within.end, within.end} : within;
      const off_t end = ::lseek(fd_.get(), begin, SEEK_HOLE);
      return Range{std::min(static_cast<uint64_t>(begin), within.end),
                   end <= begin ? within.end : std::min(static_cast<uint64_t>(end), within.end)};
    });
  }

  Async<> sync() override {
    return pool_.run([this]() -> Status {
      if (lease_ && lease_->is_lost()) return cannot(ENOLCK, "keep the lock on", path_);
      TRY(checked(::fsync(fd_.get()), "sync", path_));
      // Nobody on this node will read the file, and the next write gets these pages faster than
      // fresh ones.
      if (streamed_) ::posix_fadvise(fd_.get(), 0, 0, POSIX_FADV_DONTNEED);
      return kDone;
    });
  }

  Async<> close() override {
    return pool_.run([this] {
      unforked_.reset();
      lease_.reset();
      return checked(::close(fd_.release()), "finish writing", path_);
    });
  }

 private:
  ThreadPool& pool_;
  Fd fd_;
  std::optional<Unforked> unforked_;
  std::unique_ptr<LeaseFile> lease_;
  Location path_;
  bool streamed_ = false;
};

class PosixListing final : public Listing {
 public:
  PosixListing(ThreadPool& pool, DIR* stream, Location path)
      : pool_(pool), stream_(stream, ::closedir), path_(std::move(path)) {}
  ~PosixListing() override { detach(close_on(pool_, std::move(stream_))); }

  Async<std::vector<Entry>> next() override {
    return pool_.run([this] { return read_page(); });
  }

 private:
  /// Lustre and NFS prefetch attributes for a reader that asks in the directory's own order.
  Result<std::vector<Entry>> read_page() {
    std::vector<Entry> page;
    while (page.size() < kEntriesPerPage) {
      errno = 0;
      const dirent* entry = ::readdir(stream_.get());
      if (entry == nullptr && errno != 0) return cannot(errno, "list", path_);
      if (entry == nullptr) break;
      const std::string name = entry->d_name;
      if (name != "." && name != "..") page.push_back({name, stat(*entry)});
    }
    std::ranges::sort(page, {}, &Entry::name);
    return page;
  }

  Result<Info> stat(const dirent& entry) {
    const Location path = join_path(path_, entry.d_name);
    const auto found = stat_at_server(::dirfd(stream_.get()), entry.d_name, AT_SYMLINK_NOFOLLOW);
    // If this fails, the client has cached the name as missing, or as another file's.
    if (found && found->stx_ino == entry.d_ino) return info_of(*found);
    return stat_path(path, Links::kKeep);
  }

  ThreadPool& pool_;
  std::unique_ptr<DIR, int (*)(DIR*)> stream_;
  Location path_;
};

/// Stores a whole batch in one trip to the thread pool, since a trip costs more than most calls do.
class PosixReceiver final : public TempFileReceiver {
 public:
  PosixReceiver(FileSystem& tree, ThreadPool& pool, const Warn& warn)
      : TempFileReceiver(tree), pool_(pool), warn_(warn) {}

  Task<> store(std::span<Payload> payloads, const CopyOptions& options) override {
    co_await pool_.run([&] {
      InlinePool here;
      const auto tree = make_posix_tree(here, warn_);
      run_blocking(TempFileReceiver(*tree).store(payloads, options));
      return kDone;
    });
  }

 private:
  ThreadPool& pool_;
  const Warn& warn_;
};

class PosixTree final : public BackingFileSystem {
 public:
  PosixTree(ThreadPool& pool, Warn warn)
      : pool_(pool),
        warn_([this, first = std::move(warn)](const std::string& warning) {
          if (first && !has_warned_.exchange(true)) first(warning);
        }),
        receiver_(*this, pool, warn_) {}

  Async<Info> stat(const Location& path, Links links) override {
    return pool_.run([&path, links] {
      auto found = stat_path(path, links);
      if (found && found->kind == Kind::kFile)
        ::getxattr(path.c_str(), kWrittenXattr, &found->written_ns, sizeof found->written_ns);
      return found;
    });
  }

  Task<> revalidate(const Location& path) override {
    co_await pool_.run([&] {
      revalidate_path(path.text());
      return kDone;
    });
  }

  Async<std::vector<std::string>> list(const Location& directory) override {
    return pool_.run([&] {
      std::ignore = stat_path(directory, Links::kFollow);  // The client then sees any change.
      return list_directory(directory.text());
    });
  }

  Async<std::unique_ptr<Listing>> scan(const Location& directory) override {
    return pool_.run([&]() -> Result<std::unique_ptr<Listing>> {
      std::ignore = stat_path(directory, Links::kFollow);
      DIR* stream = ::opendir(directory.c_str());
      if (stream == nullptr) return cannot(errno, "list", directory);
      return std::unique_ptr<Listing>(std::make_unique<PosixListing>(pool_, stream, directory));
    });
  }

  Task<> load(std::span<Payload> payloads) override {
    co_await pool_.run([&] {
      for (Payload& payload : payloads) {
        if (payload.outcome) payload.outcome = load_whole(payload);
      }
      return kDone;
    });
  }

  Receiver& receiver() override { return receiver_; }

  Async<std::string> read_symlink(const Location& path) override {
    return pool_.run([&]() -> Result<std::string> {
      revalidate_name(path.text());
      std::error_code error;
      std::string target = std::filesystem::read_symlink(path.text(), error);
      if (error) return cannot(error.value(), "read the link", path);
      return target;
    });
  }

  Async<std::unique_ptr<File>> open(const Location& path, OpenMode access) override {
    return pool_.run([this, &path, access] {
      return wrap(
          past_cache([&] { return open_file(path.text(), flags_for(access), 0600); }, path.text()),
          path);
    });
  }

  Async<std::unique_ptr<File>> open_part(const Copy& copy, Range /*range*/) override {
    return pool_.run([&] { return wrap(open_source(copy), copy.source); });
  }

  Async<std::unique_ptr<File>> create_like(const Location& path, const Info& like) override {
    return pool_.run([&] {
      const int flags = flags_for(OpenMode::kCreate);
      const auto create = [&] {
        return open_file(path.text(), flags, mode_to_create(path.text(), like));
      };
      return wrap(past_cache(create, path.text()), path);
    });
  }

  Async<> make_directory_like(const Location& path, const Info& like) override {
    return change(
        [&]() -> Status {
          TRY(checked(::mkdir(path.c_str(), mode_to_create(path.text(), like)), "make", path));
          // A failure is reported later, when the directory is given its attributes.
          std::ignore = set_final_mode(path.text(), opened_to_owner(like));
          return kDone;
        },
        path);
  }

  Async<> make_directory(const Location& path) override {
    return change([&] { return checked(::mkdir(path.c_str(), 0777), "make", path); }, path);
  }

  Async<> make_symlink(const std::string& target, const Location& path) override {
    return change([&] { return checked(::symlink(target.c_str(), path.c_str()), "make", path); },
                  path);
  }

  Async<> link(const Location& existing, const Location& path) override {
    return change(
        [&]() -> Status {
          revalidate_name(existing.text());  // The call itself looks `path` up again.
          if (::link(existing.c_str(), path.c_str()) == 0) return kDone;
          return cannot(errno == EPERM || errno == ENOSYS ? ENOTSUP : errno, "make", path);
        },
        path);
  }

  Async<> set_attributes(const Location& path, const Info& info) override {
    return change([&] { return apply_attributes(path, info, warn_); }, path);
  }

  Async<> rename(const Location& from, const Location& to) override {
    return change([&] { return checked(::rename(from.c_str(), to.c_str()), "replace", to); }, from,
                  to);
  }

  Async<> exchange(const Location& one, const Location& other) override {
    return change(
        [&] {
          return checked(
              ::renameat2(AT_FDCWD, one.c_str(), AT_FDCWD, other.c_str(), RENAME_EXCHANGE),
              "replace", other);
        },
        one, other);
  }

  Async<> remove(const Location& path) override {
    return change([&] { return checked(std::remove(path.c_str()), "remove", path); }, path);
  }

  Async<> sync_directory(const Location& path) override {
    return change([&] { return cistern::sync_directory(path.text()); }, path);
  }

  Async<std::unique_ptr<File>> lock(const Location& path) override {
    return pool_.run([this, &path]() -> Result<std::unique_ptr<File>> {
      TRY_LET(locked, lock_file(path.text()));
      return std::unique_ptr<File>(std::make_unique<PosixFile>(pool_, std::move(locked), path));
    });
  }

  Task<Location> real_path(const Location& path) override {
    return pool_.run([&] {
      revalidate_path(path.text());
      std::error_code error;
      const std::string real = std::filesystem::weakly_canonical(path.text(), error);
      return error ? path : Location::file_system(real);
    });
  }

 private:
  template <class Call, class... Paths>
  Async<> change(Call call, const Paths&... paths) {
    return pool_.run([call, &paths...] { return past_cache(call, paths.text()...); });
  }

  Result<std::unique_ptr<File>> wrap(Result<Fd> opened, const Location& path) {
    TRY(opened);
    return std::unique_ptr<File>(std::make_unique<PosixFile>(pool_, std::move(*opened), path));
  }

  ThreadPool& pool_;
  std::atomic<bool> has_warned_ = false;
  Warn warn_;
  PosixReceiver receiver_;
};

}  // namespace

std::unique_ptr<BackingFileSystem> make_posix_tree(ThreadPool& pool, Warn warn) {
  return std::make_unique<PosixTree>(pool, std::move(warn));
}

Status write_and_close(Fd file, ByteView contents, const std::string& path) {
  const Location location = Location::file_system(path);
  const Status written = write_at(file.get(), 0, contents);
  if (!written) return cannot(written.code(), "write", location);
  return checked(::close(file.release()), "finish writing", location);
}

}  // namespace cistern::stage
