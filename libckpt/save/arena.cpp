#include "libckpt/save/arena.hpp"

#include <unistd.h>

#include <algorithm>

#include "common/checkpoint/manifest.hpp"

namespace cistern::ckpt {
namespace {

uint64_t count_in(const char* variable) {
  const auto count = parse_count(environment_variable(variable));
  return count ? *count : 0;
}

}  // namespace

Arena::Arena(uint64_t limit_bytes)
    : limit_(std::max(limit_bytes - (limit_bytes % kChunkBytes), kChunkBytes)) {}

Result<ByteSpan> Arena::reserve(uint64_t bytes) {
  invariant(bytes <= limit_, "the arena stays within its limit");
  if (!memory_) {
    TRY_LET(memory, open_shared_memory("cistern-arena"));
    memory_ = std::move(memory);
  }
  if (const Status grown = mapping_.grow(fd(), bytes); !grown) {
    return fail(ENOMEM, "no memory for an arena of {} ({}); set a smaller one with arena=",
                format_size(bytes), grown.error().message);
  }
  return mapping_.bytes().first(bytes);
}

uint64_t memory_to_spare(uint32_t ranks_on_node) {
  auto memory = static_cast<uint64_t>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE));
  for (const uint64_t mebibytes :
       {count_in("SLURM_MEM_PER_NODE"),
        count_in("SLURM_MEM_PER_CPU") * count_in("SLURM_CPUS_ON_NODE")}) {
    if (mebibytes != 0) memory = std::min(memory, mebibytes * kMiB);
  }
  return memory / 4 / ranks_on_node;
}

uint64_t default_arena_limit(uint32_t ranks_on_node) {
  return std::min(memory_to_spare(ranks_on_node), kGiB);
}

}  // namespace cistern::ckpt
