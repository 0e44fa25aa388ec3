// The buffers in which file data passes through a worker: between the kernel, the devices and
// backing storage. They are in huge pages, suit direct I/O, and are reused, since fresh pages are
// slow.
#pragma once

#include <memory>

#include "common/base/bytes.hpp"
#include "common/system/huge_memory.hpp"

namespace cistern {

using IoBuffer = HugeMemory<2 * kMiB>;

/// Returns the buffer that was used last, whose bytes may still be in the CPU's cache, or a new
/// one. It is idle again once the last copy of the pointer is gone. Any thread may do either.
std::shared_ptr<IoBuffer> take_io_buffer();

/// Memory for a given number of bytes, which are not zeroed. It is an IoBuffer if they fit in one.
struct IoBytes : ByteSpan {
  std::shared_ptr<void> owner;

  explicit IoBytes(size_t length);
  [[nodiscard]] SharedBytes shared() const { return {ByteView(*this), owner}; }
};

/// Sets how many idle buffers the process keeps. It frees any more.
void keep_io_buffers(size_t count);

}  // namespace cistern
