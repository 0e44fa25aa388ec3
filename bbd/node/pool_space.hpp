// Decides whether a pool has space for one more buffer.
#pragma once

#include <span>

#include "common/site/config.hpp"

namespace cistern::node {

struct PoolSpace {
  /// What may be reserved in all.
  uint64_t capacity_bytes = 0;
  /// What the file systems have free.
  uint64_t available_bytes = 0;
};

/// Sums a pool's devices. Fails if it has none, or if one is missing or read-only.
Result<PoolSpace> measure(const PoolConfig& pool);

/// A buffer that is in the pool already.
struct Occupant {
  uint32_t job = 0;
  uint64_t reserved_bytes = 0;
  uint64_t used_bytes = 0;
  /// The buffer's job is over, so its space will come free whether or not the new job runs.
  bool leaving = false;
};

/// Succeeds if `bytes` can be reserved now. EAGAIN if they can once the occupants that are leaving
/// have gone, and ENOSPC if not even then.
Status check_space(uint64_t bytes, PoolSpace space, std::span<const Occupant> occupants);

}  // namespace cistern::node
