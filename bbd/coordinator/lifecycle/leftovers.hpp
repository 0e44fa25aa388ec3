// Decides when a failed job's leftovers are evicted. All the functions are pure.
//
// Leftovers are files that no stage_out takes. After a job that did not succeed, its buffer is held
// so that the owner can fetch them, but only until the space is needed (Record::evictable).
#pragma once

#include <set>
#include <span>

#include "bbd/coordinator/lifecycle/record.hpp"

namespace cistern::coordinator {

/// The most buffers of leftovers on one node. Each has a worker, which takes some of its memory.
inline constexpr size_t kMaxLeftoversPerNode = 4;

/// True if the buffer is held for nothing but a failed job's leftovers.
bool holds_only_leftovers(const Record& record);

/// Returns the buffers of leftovers that must go now: the oldest on a node where another buffer
/// waits for space, those beyond kMaxLeftoversPerNode, and those whose job has since run again and
/// drained. `records` must be those of all buffers.
std::set<BufferId> choose_evictions(std::span<const Record* const> records);

/// Releases a buffer of leftovers, and says so in the job's output.
void evict(Record& record);

}  // namespace cistern::coordinator
