// Formats users, times and states alike for every command, and prints notes and warnings.
#pragma once

#include "common/control/site_protocol.hpp"

namespace cistern::bbctl {

/// Returns the user's name, or the uid as text if this machine does not know it.
std::string user_of(uint32_t uid);
inline std::string user_of(const BufferStatus& buffer) { return user_of(buffer.uid); }
/// Formats seconds since 1970 as a local date and time, to the minute.
std::string format_time(int64_t seconds);
/// Returns the state that users see. That is the phase, except that a released buffer is "drained"
/// or "failed".
std::string_view state_of(Phase phase, const std::string& failure);
inline std::string_view state_of(const BufferStatus& buffer) {
  return buffer.kept ? "kept" : state_of(buffer.phase, buffer.failure);
}

/// These two print to standard error, with a prefix on each line.
void print_note(std::string_view text);
void print_warning(std::string_view text);

}  // namespace cistern::bbctl
