#include "bbctl/output/tables.hpp"

#include "bbctl/output/words.hpp"

namespace cistern::bbctl {

uint64_t free_bytes_of(const PoolStats& pool) {
  return pool.capacity_bytes - std::min(pool.capacity_bytes, pool.reserved_bytes);
}

std::string usage_columns(const Usage& usage) {
  return fmt::format("{:>10} {:>10} {:>10}", format_size(usage.used_bytes),
                     format_size(usage.staged_in.bytes), format_size(usage.drained.bytes));
}

void print_table(const std::vector<BufferStatus>& buffers) {
  if (buffers.empty()) {
    fmt::print("no buffers\n");
    return;
  }
  constexpr const char* kRow = "{:<9} {:<10} {:<10} {:>5} {:>10} {}\n";
  fmt::print(kRow, "JOB", "USER", "STATE", "NODES", "CAPACITY", kUsageHeading);
  for (const BufferStatus& buffer : buffers) {
    fmt::print(kRow, buffer.id.job, user_of(buffer), state_of(buffer), buffer.nodes.size(),
               format_size(buffer.bytes_per_node * buffer.nodes.size()),
               usage_columns(buffer.total_usage()));
  }
}

void print_summary(const Summary& summary) {
  constexpr const char* kRow = "{:<12} {:>10} {:>10} {:>10} {:>10}\n";
  fmt::print(kRow, "POOL", "CAPACITY", "FREE", "USED", "UNDRAINED");
  for (const PoolStats& pool : summary.pools()) {
    fmt::print(kRow, pool.name, format_size(pool.capacity_bytes), format_size(free_bytes_of(pool)),
               format_size(pool.used_bytes), format_size(pool.undrained_bytes));
  }
  fmt::print("\nnodes: {} of {} up\nbuffers:",
             std::ranges::count(summary.nodes, true, &NodeStats::up), summary.nodes.size());
  for (uint8_t phase = 0; phase < raw(Phase::kReleased); ++phase)
    fmt::print("{} {} {}", phase == 0 ? "" : ",", summary.buffers.at(phase),
               to_string(Phase{phase}));
  fmt::print("\n");
}

}  // namespace cistern::bbctl
