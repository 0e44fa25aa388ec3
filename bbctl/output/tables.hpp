// Buffers and pools in columns, for `bbctl status` and `scontrol show bbstat`.
#pragma once

#include "common/control/site_protocol.hpp"

namespace cistern::bbctl {

inline constexpr std::string_view kUsageHeading = "      USED  STAGED-IN    DRAINED";
std::string usage_columns(const Usage& usage);

uint64_t free_bytes_of(const PoolStats& pool);

void print_table(const std::vector<BufferStatus>& buffers);
void print_summary(const Summary& summary);

}  // namespace cistern::bbctl
