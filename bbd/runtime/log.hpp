// The daemons' log: one line for each event, on standard error.
#pragma once

#include <fmt/core.h>

#include <string>

namespace cistern::log {

enum class Level : uint8_t { kInfo, kWarning };

/// `name` starts every line.
void start(const std::string& name);
/// Control characters are escaped, so users' text cannot forge a line.
void write(Level level, const std::string& message);

template <class... Args>
void info(fmt::format_string<const Args&...> format, const Args&... args) {
  write(Level::kInfo, fmt::vformat(format, fmt::make_format_args(args...)));
}

template <class... Args>
void warn(fmt::format_string<const Args&...> format, const Args&... args) {
  write(Level::kWarning, fmt::vformat(format, fmt::make_format_args(args...)));
}

}  // namespace cistern::log
