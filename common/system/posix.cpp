#include "common/system/posix.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <filesystem>

#include "common/base/text.hpp"
#include "common/base/units.hpp"

namespace cistern {

void Fd::close() {
  if (fd_ >= 0) ::close(release());
}

Result<Fd> open_file(const std::string& path, int flags, mode_t mode) {
  Fd fd(::open(path.c_str(), flags | O_CLOEXEC, mode));
  if (!fd) return fail(errno).within("cannot open " + quote(path));
  return fd;
}

Result<std::pair<Fd, Fd>> make_socket_pair() {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return fail_errno("cannot make a socket");
  return std::pair(Fd(ends[0]), Fd(ends[1]));
}

Result<Fd> open_memory(const char* label) {
  Fd fd(::memfd_create(label, MFD_CLOEXEC));
  if (!fd) return fail_errno("cannot make shared memory");
  return fd;
}

Result<size_t> read_at(int fd, uint64_t offset, ByteSpan into) {
  size_t done = 0;
  while (done < into.size()) {
    const ssize_t count =
        ::pread(fd, into.data() + done, into.size() - done, static_cast<off_t>(offset + done));
    if (count == 0) break;
    if (count < 0 && errno != EINTR) return fail(errno);
    if (count > 0) done += static_cast<size_t>(count);
  }
  return done;
}

Status write_at(int fd, uint64_t offset, ByteView bytes) {
  size_t done = 0;
  while (done < bytes.size()) {
    const ssize_t count =
        ::pwrite(fd, bytes.data() + done, bytes.size() - done, static_cast<off_t>(offset + done));
    if (count < 0 && errno != EINTR) return fail(errno);
    if (count > 0) done += static_cast<size_t>(count);
  }
  return kDone;
}

Result<std::string> read_all(int fd, size_t limit) {
  std::string contents;
  std::array<char, 16 * kKiB> block{};
  while (contents.size() <= limit) {
    const ssize_t count = ::read(fd, block.data(), block.size());
    if (count == 0) return contents;
    if (count < 0 && errno != EINTR) return fail(errno);
    if (count > 0) contents.append(block.data(), static_cast<size_t>(count));
  }
  return fail(EFBIG, "it is larger than {}", format_size(limit));
}

Result<std::string> read_file(const std::string& path, size_t limit) {
  TRY_LET(fd, open_file(path, O_RDONLY));
  auto contents = read_all(fd.get(), limit);
  if (!contents) return contents.error().within("cannot read " + quote(path));
  return contents;
}

Status replace_file(const std::string& path, ByteView contents, Durability durability,
                    const std::string& scratch) {
  const bool synced = durability == Durability::kSynced;
  const std::string temp_file =
      (scratch.empty() ? path : join_path(scratch, name_of(path))) + ".new";
  TRY_LET(fd, open_file(temp_file, O_WRONLY | O_CREAT | O_TRUNC, 0600));
  if (const Status written = write_at(fd.get(), 0, contents); !written) {
    return written.error().within("cannot write " + quote(temp_file));
  }
  if ((synced && ::fsync(fd.get()) != 0) || ::close(fd.release()) != 0 ||
      ::rename(temp_file.c_str(), path.c_str()) != 0) {
    return fail(errno).within("cannot replace " + quote(path));
  }
  return synced ? sync_directory(parent_of(path)) : kDone;
}

Status sync_directory(const std::string& path) {
  const auto fd = open_file(path, O_RDONLY | O_DIRECTORY);
  // A drop box can be written but not opened, and some file systems cannot sync a directory.
  if (!fd) return fd.code() == EACCES ? Status(kDone) : Status(fd.error());
  if (::fsync(fd->get()) != 0 && errno != EINVAL) {
    return fail(errno).within("cannot sync " + quote(path));
  }
  return kDone;
}

Status make_directories(const std::string& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) return fail(error.value()).within("cannot make the directory " + quote(path));
  return kDone;
}

Status make_own_directory(const std::string& path) {
  struct stat found{};
  if ((::mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) || ::lstat(path.c_str(), &found) != 0)
    return fail(errno).within("cannot make " + quote(path));
  if (S_ISDIR(found.st_mode) && found.st_uid == ::geteuid()) return kDone;
  return fail(EPERM, "{} is there already, and is another user's", quote(path));
}

Status remove_all(const std::string& path) {
  std::error_code error;
  std::filesystem::remove_all(path, error);
  if (error) return fail(error.value()).within("cannot remove " + quote(path));
  return kDone;
}

timespec to_timespec(int64_t nanoseconds) {
  const std::chrono::nanoseconds time(nanoseconds);
  const auto seconds = std::chrono::floor<std::chrono::seconds>(time);
  return {seconds.count(), (time - seconds).count()};
}

int64_t to_nanoseconds(timespec time) {
  constexpr int64_t kLimit = (INT64_MAX / std::nano::den) - 1;
  return (std::clamp<int64_t>(time.tv_sec, -kLimit, kLimit) * std::nano::den) + time.tv_nsec;
}

std::string sibling_program(std::string_view name) {
  std::error_code unknown;
  return std::filesystem::read_symlink("/proc/self/exe", unknown).parent_path() / name;
}

std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace cistern
