// The daemons' log: one line for each event, on standard error.
#pragma once

#include <fmt/format.h>

#include <string>

namespace cistern::log {

enum class Level : uint8_t { kInfo, kWarning };

/// `name` starts every line.
void start(const std::string& name);
/// For tests that would drown in it.
void silence();
/// Control characters are escaped, so users' text cannot forge a line.
void write(Level level, const std::string& message);

template <class... Args>
void info(fmt::format_string<const Args&...> format, const Args&... args) {
  write(Level::kInfo, fmt::format(format, args...));
}

template <class... Args>
void warn(fmt::format_string<const Args&...> format, const Args&... args) {
  write(Level::kWarning, fmt::format(format, args...));
}

/// For what a program can cause in a tight loop: says so the 1st, 10th, 100th... time.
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
