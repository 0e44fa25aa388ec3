// Buffers and pools in columns, for `bbctl status` and `scontrol show bbstat`.
#pragma once

#include "common/control/site_protocol.hpp"

namespace cistern::bbctl {

inline constexpr std::string_view kUsageHeading = "      USED  STAGED-IN    DRAINED";
std::string usage_columns(const Usage& usage);

std::string user_of(uint32_t uid);
inline std::string user_of(const BufferStatus& buffer) { return user_of(buffer.uid); }
/// From seconds since 1970.
std::string format_time(int64_t seconds);
std::string_view state_of(Phase phase, const std::string& failure);
inline std::string_view state_of(const BufferStatus& buffer) {
  return state_of(buffer.phase, buffer.failure);
}
uint64_t free_bytes_of(const PoolFigures& pool);

void print_table(const std::vector<BufferStatus>& buffers);
void print_summary(const Summary& summary);

}  // namespace cistern::bbctl
