// Shared memory that one process fills and another reads. A rank hands its checkpoint data to the
// worker in it.
#pragma once

#include "common/system/posix.hpp"

namespace cistern {

/// Makes an anonymous file in memory. It cannot shrink, so a process that maps it is safe from
/// SIGBUS.
Result<Fd> open_shared_memory(const char* label);

/// Owns a mapping of a file from open_shared_memory(). Each `memory` is that file's descriptor.
class MemoryMap {
 public:
  MemoryMap() = default;
  MemoryMap(MemoryMap&& other) noexcept
      : pages_(std::exchange(other.pages_, {})), skip_(std::exchange(other.skip_, 0)) {}
  MemoryMap& operator=(MemoryMap&& other) noexcept {
    std::swap(pages_, other.pages_);
    std::swap(skip_, other.skip_);
    return *this;
  }
  ~MemoryMap();

  /// Maps a range of another process's shared memory, read-only. EINVAL if the file is too short or
  /// could shrink.
  static Result<MemoryMap> to_read(int memory, uint64_t offset, uint64_t length);

  /// Extends a writable mapping of the file's start to `length` bytes, which may move it. The new
  /// pages are allocated and faulted in, so that a lack of memory shows here and writing is fast.
  Status grow(int memory, uint64_t length);

  [[nodiscard]] ByteSpan bytes() const { return pages_.subspan(skip_); }

 private:
  ByteSpan pages_;
  /// How many bytes of the first page come before the range that was asked for.
  size_t skip_ = 0;
};

}  // namespace cistern
