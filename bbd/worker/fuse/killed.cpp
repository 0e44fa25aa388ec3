#include "bbd/worker/fuse/killed.hpp"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include "common/base/text.hpp"
#include "common/base/units.hpp"

namespace cistern::fuse {
namespace {

/// In proc_pid_stat(5), counted from the field after the name.
constexpr size_t kFlagsField = 6;
constexpr size_t kExitCodeField = 49;
/// PF_FORKNOEXEC. Every thread but a process's first has it too.
constexpr uint32_t kForkedWithoutExec = 0x40;

/// Returns a field of /proc/<thread>/stat, or 0 if it cannot be read.
uint32_t stat_field(std::string_view thread, size_t field) {
  const auto text = read_file(fmt::format("/proc/{}/stat", thread), 4 * kKiB);
  if (!text) return 0;
  const std::string_view rest = std::string_view(*text).substr(text->rfind(')') + 1);
  const auto fields = split(trim(split(rest, '\n').front()), ' ');
  const auto value = parse_count(fields.size() > field ? fields[field] : "");
  return value ? *value : 0;
}

bool is_forked_helper(std::string_view thread) {
  constexpr std::string_view kLabel = "Tgid:";
  const auto status = read_file(fmt::format("/proc/{}/status", thread), 64 * kKiB);
  for (const std::string_view line : split(status ? std::string_view(*status) : "", '\n')) {
    if (line.starts_with(kLabel))
      return (stat_field(trim(line.substr(kLabel.size())), kFlagsField) & kForkedWithoutExec) != 0;
  }
  return false;
}

}  // namespace

/// An exiting thread gives up its memory before it closes its files, so its size reads as 0.
bool CloserIdentifier::is_exiting(pid_t thread) {
  std::array<char, 2> pages{};
  const auto read = [&] { return ::pread(statm_.get(), pages.data(), pages.size(), 0) > 0; };
  // The read fails if the id has gone to another thread.
  if (std::exchange(last_, thread) != thread || !read()) {
    statm_ = Fd(::open(fmt::format("/proc/{}/statm", thread).c_str(), O_RDONLY | O_CLOEXEC));
    std::ignore = read();
  }
  return pages == std::array{'0', ' '};
}

writeback::Closer CloserIdentifier::identify(pid_t thread) {
  // Only an exiting thread's "stat" may be read. Reading another's waits for any exec in progress,
  // which may be waiting for this FLUSH.
  if (!is_exiting(thread)) return writeback::Closer::kProgram;
  const std::string id = std::to_string(thread);
  const auto status = static_cast<int>(stat_field(id, kExitCodeField));
  if (!WIFSIGNALED(status)) return writeback::Closer::kProgram;
  return WTERMSIG(status) == SIGTERM && is_forked_helper(id) ? writeback::Closer::kHelperTerminated
                                                             : writeback::Closer::kKilled;
}

}  // namespace cistern::fuse
