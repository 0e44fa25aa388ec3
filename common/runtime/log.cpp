#include "common/runtime/log.hpp"

#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <syslog.h>
#include <unistd.h>

#include "common/base/text.hpp"
#include "common/system/posix.hpp"

namespace cistern::log {

namespace {

/// True if standard error goes to systemd's journal. The test is the one in systemd.exec(5).
bool goes_to_journal() {
  static const bool goes = [] {
    struct stat stream{};
    return ::fstat(STDERR_FILENO, &stream) == 0 &&
           environment_variable("JOURNAL_STREAM") ==
               fmt::format("{}:{}", stream.st_dev, stream.st_ino);
  }();
  return goes;
}

}  // namespace

void start(const std::string& name) {
  spdlog::set_default_logger(spdlog::stderr_logger_mt(name));
  spdlog::set_pattern(goes_to_journal() ? "%v" : "%Y-%m-%d %H:%M:%S.%e %n %l: %v");
}

void silence() { spdlog::set_level(spdlog::level::off); }

void write(Level level, const std::string& message) {
  std::string line = printable(message);
  if (goes_to_journal()) {
    // The journal adds the time itself, and takes the priority as a prefix: see sd-daemon(3).
    line = fmt::format("<{}>{}: {}", level == Level::kInfo ? LOG_INFO : LOG_WARNING,
                       spdlog::default_logger_raw()->name(), line);
  }
  spdlog::log(level == Level::kInfo ? spdlog::level::info : spdlog::level::warn,
              spdlog::string_view_t(line));
}

}  // namespace cistern::log
