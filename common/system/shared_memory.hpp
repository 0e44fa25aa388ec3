// Memory that one process fills and another reads.
#pragma once

#include "common/system/posix.hpp"

namespace cistern {

/// An anonymous file in memory. It cannot shrink, so a process that maps it is safe from SIGBUS.
Result<Fd> open_shared_memory(const char* label);

/// Owns a mapping of such a file.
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

  /// Maps a range of memory that came from another process, and checks that this is safe.
  static Result<MemoryMap> to_read(int memory, uint64_t offset, uint64_t length);

  /// Lets a writable mapping from the file's start reach `length` bytes, which may move it. The new
  /// pages are allocated and faulted in, so that a lack of memory shows here and writing is fast.
  Status grow(int memory, uint64_t length);

  [[nodiscard]] ByteSpan bytes() const { return pages_.subspan(skip_); }

 private:
  ByteSpan pages_;
  size_t skip_ = 0;
};

}  // namespace cistern
