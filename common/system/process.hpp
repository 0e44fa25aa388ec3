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

/// Waits for a child and returns its status as a shell would: 128 plus the signal, if one killed
/// it.
int wait_for_exit(pid_t child);

/// What a command prints, which is the error if it fails.
Result<std::string> output_of(const std::vector<std::string>& command);

/// Starts a thread that takes no signals, since those are the application's.
std::thread start_signalless_thread(std::function<void()> body);

/// "process 4242 on n1", for messages.
std::string this_process();

/// Names one process for good, although its pid may be used again.
struct ProcessId {
  pid_t pid = 0;
  uint64_t started_ticks = 0;
};

ProcessId identify_process(pid_t pid);
/// Also reaps it, if it is our child and has ended.
bool is_running(ProcessId process);
/// Its first thread has ended, and another has not.
bool is_dying(ProcessId process);

}  // namespace cistern
