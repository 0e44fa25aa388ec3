// How every command writes users, times and states, and its remarks on standard error.
#pragma once

#include "common/control/site_protocol.hpp"

namespace cistern::bbctl {

std::string user_of(uint32_t uid);
inline std::string user_of(const BufferStatus& buffer) { return user_of(buffer.uid); }
/// From seconds since 1970.
std::string format_time(int64_t seconds);
std::string_view state_of(Phase phase, const std::string& failure);
inline std::string_view state_of(const BufferStatus& buffer) {
  return buffer.kept ? "kept" : state_of(buffer.phase, buffer.failure);
}

void print_note(std::string_view text);
void print_warning(std::string_view text);

}  // namespace cistern::bbctl
