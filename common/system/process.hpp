// Starts and watches processes, never through a shell.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "common/base/result.hpp"

namespace cistern {

/// Forks, runs `prepare` in the child, and executes `command`, searching PATH. An error in either
/// step comes back as the result.
Result<pid_t> start_process(const std::vector<std::string>& command,
                            const std::function<Status()>& prepare = {});

/// Waits for a child. Returns its status as a shell would: 128 plus the signal, if one killed it.
int wait_for_exit(pid_t child);

/// Runs a command, and returns what it prints on both standard output and standard error. If it
/// fails, that text is the error's message. Blocks.
Result<std::string> output_of(const std::vector<std::string>& command);

/// Starts a thread with all signals blocked, so that a library's thread never takes the
/// application's.
std::thread start_signalless_thread(std::function<void()> body);

/// Returns a description such as "process 4242 on n1", for messages.
std::string this_process();

/// Identifies a process by its pid and its start time, since the pid alone may be used again.
struct ProcessId {
  pid_t pid = 0;
  uint64_t started_ticks = 0;
};

/// Returns a process's identity. `started_ticks` is 0 if the process is gone or is a zombie.
ProcessId identify_process(pid_t pid);
/// True if the process has not ended. Also reaps it, if it is our child and has ended.
bool is_running(ProcessId process);
/// True if the process's main thread has ended, and another of its threads has not.
bool is_dying(ProcessId process);

}  // namespace cistern
