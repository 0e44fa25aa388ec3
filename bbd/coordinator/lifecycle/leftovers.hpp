// When a failed job's leftovers give way. See Record::evictable. All of it is pure.
#pragma once

#include <span>

#include "bbd/coordinator/lifecycle/lifecycle.hpp"

namespace cistern::coordinator {

/// Each has a worker, which takes some of the node's memory.
inline constexpr size_t kMaxKeptPerNode = 4;

bool is_kept(const Record& record);

/// Which kept buffers must go now: the oldest on a node where another buffer waits for room, those
/// beyond kMaxKeptPerNode, and those whose job has since run again and drained.
std::set<BufferId> choose_evictions(std::span<const Record* const> records);

void evict(Record& record);

}  // namespace cistern::coordinator
