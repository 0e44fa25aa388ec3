// Wrappers for file descriptors and POSIX file calls. They return Results, and carry on after short
// reads, short writes and EINTR. All of them block.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <ctime>
#include <string>
#include <utility>

#include "common/base/bytes.hpp"
#include "common/base/result.hpp"

namespace cistern {

/// Owns a file descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(other.release()) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd() { close(); }

  explicit operator bool() const { return fd_ >= 0; }
  [[nodiscard]] int get() const { return fd_; }
  int release() { return std::exchange(fd_, -1); }
  void close();

 private:
  int fd_ = -1;
};

/// Returns the error in `errno` unless a system call has `returned` 0.
inline Status status_of_call(int returned) { return returned == 0 ? Status(kDone) : fail(errno); }

/// Calls open(2), always with O_CLOEXEC.
Result<Fd> open_file(const std::string& path, int flags, mode_t mode = 0);
/// Returns two connected Unix stream sockets, both close-on-exec.
Result<std::pair<Fd, Fd>> make_socket_pair();
/// Makes an anonymous file in memory. `label` is only for display in /proc.
Result<Fd> open_memory(const char* label);

/// Fills `into`, or as much of it as the file has, and returns how much that was.
Result<size_t> read_at(int fd, uint64_t offset, ByteSpan into);
Status write_at(int fd, uint64_t offset, ByteView bytes);

/// Reads a file or a pipe to its end. EFBIG if there are more than `limit` bytes.
Result<std::string> read_all(int fd, size_t limit);
Result<std::string> read_file(const std::string& path, size_t limit);

/// Whether a write is synced. An unsynced one survives its process, but perhaps not a loss of
/// power.
enum class Durability : uint8_t { kSynced, kUnsynced };

/// Writes a file with mode 0600 and renames it into place, so that a crash leaves either the old or
/// the new one whole. The temporary file is in the directory `scratch`, or else beside the old one.
Status replace_file(const std::string& path, ByteView contents,
                    Durability durability = Durability::kSynced, const std::string& scratch = {});
Status sync_directory(const std::string& path);

/// Makes a directory and its missing parents.
Status make_directories(const std::string& path);
/// Makes a directory with mode 0700, where other users can write too. EPERM if the name exists and
/// is not a directory of this user's.
Status make_own_directory(const std::string& path);
/// Removes a tree without following symbolic links. A missing path is not an error.
Status remove_all(const std::string& path);

timespec to_timespec(int64_t nanoseconds);
/// Times beyond the years 1678 to 2262 are clamped to them.
int64_t to_nanoseconds(timespec time);

/// Returns the path of another of Cistern's programs, which are installed side by side.
std::string sibling_program(std::string_view name);
/// Returns the value of an environment variable, or "" if it is unset.
std::string environment_variable(const char* name);

}  // namespace cistern
