// The log of bbd and the workers: one line for each event, on standard error. Any thread may write
// to it.
#pragma once

#include <fmt/format.h>

#include <string>

namespace cistern::log {

enum class Level : uint8_t { kInfo, kWarning };

/// Sets the log up, with `name` in every line. Call it once, when the program starts.
void start(const std::string& name);
/// Turns the log off, for tests that would write too much.
void silence();
/// Writes one line. Control characters are escaped, so a user's text cannot forge another line.
void write(Level level, const std::string& message);

template <class... Args>
void info(fmt::format_string<const Args&...> format, const Args&... args) {
  write(Level::kInfo, fmt::format(format, args...));
}

template <class... Args>
void warn(fmt::format_string<const Args&...> format, const Args&... args) {
  write(Level::kWarning, fmt::format(format, args...));
}

/// A rate-limited warning, for an event that an application can cause in a tight loop. Only the
/// 1st, 10th, 100th, ... occurrence is logged. It is not thread-safe.
class Recurring {
 public:
  void warn(const std::string& message) {
    if (++count_ < next_) return;
    next_ *= 10;
    write(Level::kWarning, count_ == 1 ? message : fmt::format("{} ({} times)", message, count_));
  }

 private:
  uint64_t count_ = 0;
  uint64_t next_ = 1;
};

}  // namespace cistern::log
