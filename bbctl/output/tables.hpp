// Prints buffers and pools as tables, for `bbctl status` and `scontrol show bbstat`.
#pragma once

#include "common/control/site_protocol.hpp"

namespace cistern::bbctl {

inline constexpr std::string_view kUsageHeading = "      USED  STAGED-IN    DRAINED";
/// Returns the three cells that go under kUsageHeading.
std::string usage_columns(const Usage& usage);

/// Returns the capacity that no buffer has reserved.
uint64_t free_bytes_of(const PoolStats& pool);

/// Prints one row for each buffer.
void print_table(const std::vector<BufferStatus>& buffers);
/// Prints one row for each pool, and then the counts of nodes and buffers.
void print_summary(const Summary& summary);

}  // namespace cistern::bbctl
