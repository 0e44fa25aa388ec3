#include "libckpt/advice/time_limit.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>

#include "common/async/poller.hpp"
#include "common/system/posix.hpp"
#include "common/system/process.hpp"
#include "libckpt/base/warning.hpp"

namespace cistern::ckpt {
namespace {

constexpr Duration kRefreshInterval = 1min;
constexpr Duration kSqueueTimeout = 10s;

/// This process's environment without the user's settings for squeue, which could hide the job.
std::vector<std::string> squeue_environment() {
  std::vector<std::string> variables{"SLURM_TIME_FORMAT=%s"};
  for (const char* const* next = environ; *next != nullptr; ++next) {
    const std::string_view variable = *next;
    if (variable.starts_with("SQUEUE_") || variable.starts_with("SLURM_TIME_FORMAT=")) continue;
    variables.emplace_back(variable);
  }
  return variables;
}

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

/// Runs a command and returns its output. It uses posix_spawn, since a fork would copy the
/// application's page tables and could break its RDMA registrations.
Result<std::string> output_of(std::vector<std::string> command,
                              std::vector<std::string> environment) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return fail(errno);
  const Fd reading(ends[0]);
  Fd writing(ends[1]);
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, writing.get(), STDOUT_FILENO);
  ::posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  pid_t child = 0;
  const int error = ::posix_spawnp(&child, command.front().c_str(), &actions, nullptr,
                                   pointers_to(command).data(), pointers_to(environment).data());
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return fail(error);
  writing.close();

  BlockingPoller poller;
  if (!run_blocking(poller.wait(reading.get(), Ready::kToRead, deadline_in(kSqueueTimeout)))) {
    ::kill(child, SIGKILL);
  }
  Result<std::string> output = read_all(reading.get(), SIZE_MAX);
  wait_for_exit(child);
  return output;
}

}  // namespace

std::optional<Seconds> TimeLimit::time_left() {
  const std::string job = environment_variable("SLURM_JOB_ID");
  if (job.empty()) return std::nullopt;
  const Instant now = std::chrono::steady_clock::now();
  if (!asked_at_) {
    asked_at_ = now;
    end_ = std::strtoll(environment_variable("SLURM_JOB_END_TIME").c_str(), nullptr, 10);
    if (const Status asked = refresh(job); !asked && end_ == 0) {
      warn(fmt::format("the job's time limit is unknown ({}); give it with time_limit=",
                       asked.error().message));
    }
  } else if (now - *asked_at_ >= kRefreshInterval && !refresher_.is_busy()) {
    asked_at_ = now;
    refresher_.start([this, job] { return refresh(job); });
  }
  if (end_ == 0) return std::nullopt;
  return std::chrono::seconds(end_) - std::chrono::system_clock::now().time_since_epoch();
}

Status TimeLimit::refresh(const std::string& job) {
  const auto lines =
      output_of({"squeue", "--noheader", "--jobs=" + job, "--format=%A %e"}, squeue_environment());
  if (!lines) return lines.error().within("squeue");
  // For the id of a job array, squeue lists all of its tasks.
  for (const std::string_view line : split(*lines, '\n')) {
    if (!line.starts_with(job + " ")) continue;
    end_ = std::strtoll(std::string(line.substr(job.size())).c_str(), nullptr, 10);
    return kDone;
  }
  return fail(ESRCH, "squeue does not show job {}", printable(job));
}

}  // namespace cistern::ckpt
