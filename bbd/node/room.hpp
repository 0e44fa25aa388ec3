// Decides whether a pool has room for one more buffer.
#pragma once

#include <span>

#include "common/site/config.hpp"

namespace cistern::node {

struct PoolSpace {
  /// What may be reserved, and what the file systems have free.
  uint64_t capacity_bytes = 0;
  uint64_t available_bytes = 0;
};

Result<PoolSpace> measure(const PoolConfig& pool);

/// A buffer that is in the pool already.
struct Tenant {
  uint32_t job = 0;
  uint64_t reserved_bytes = 0;
  uint64_t used_bytes = 0;
  /// Its job is over, so it goes without any help from the newcomer's.
  bool leaving = false;
};

/// EAGAIN if there will be room once some tenants have left, and ENOSPC if not even then.
Status check_room(uint64_t bytes, PoolSpace space, std::span<const Tenant> tenants);

}  // namespace cistern::node
