// The shared memory through which a rank's part reaches whoever stores it.
//
// Its pages are faulted in once and then reused, since copying into fresh pages is several times
// slower than the copy itself.
#pragma once

#include "common/system/shared_memory.hpp"

namespace cistern::ckpt {

class Arena {
 public:
  /// The limit is rounded down to whole chunks, and is at least one.
  explicit Arena(uint64_t limit_bytes);

  /// The first `bytes` of it, which are within the limit.
  Result<ByteSpan> reserve(uint64_t bytes);

  [[nodiscard]] uint64_t limit() const { return limit_; }
  /// Valid after the first reserve().
  [[nodiscard]] int fd() const { return memory_.get(); }

 private:
  uint64_t limit_;
  Fd memory_;
  MemoryMap mapping_;
};

/// A quarter of the memory that the job has on this node, shared among its ranks there.
uint64_t memory_to_spare(uint32_t ranks_on_node);
/// That, but at most 1 GiB.
uint64_t default_arena_limit(uint32_t ranks_on_node);

}  // namespace cistern::ckpt
