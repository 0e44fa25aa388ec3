// The arena: the shared memory into which a rank copies its part at a save, and from which the back
// end stores it.
//
// Its pages are faulted in once and then reused, since copying into fresh pages is several times
// slower than the copy itself.
#pragma once

#include "common/system/shared_memory.hpp"

namespace cistern::ckpt {

/// A Saver owns one. It grows on demand, up to a limit.
class Arena {
 public:
  /// The limit is rounded down to whole chunks of 1 MiB, and is at least one chunk.
  explicit Arena(uint64_t limit_bytes);

  /// Grows the arena to at least `bytes`, which must be within the limit, and returns its first
  /// `bytes`. Growing may move the mapping. Fails with ENOMEM.
  Result<ByteSpan> reserve(uint64_t bytes);

  [[nodiscard]] uint64_t limit() const { return limit_; }
  /// The descriptor of the shared memory. It is valid after the first reserve().
  [[nodiscard]] int fd() const { return memory_.get(); }

 private:
  uint64_t limit_;
  Fd memory_;
  MemoryMap mapping_;
};

/// Returns one rank's share of a quarter of the memory that the job has on this node.
uint64_t memory_to_spare(uint32_t ranks_on_node);
/// Returns memory_to_spare(), but at most 1 GiB.
uint64_t default_arena_limit(uint32_t ranks_on_node);

}  // namespace cistern::ckpt
