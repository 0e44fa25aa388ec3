#include "common/system/process.hpp"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <csignal>

#include "common/base/text.hpp"
#include "common/base/units.hpp"
#include "common/encoding/wire.hpp"
#include "common/system/posix.hpp"

namespace cistern {
namespace {

/// Keeps the child's error pipe clear of the descriptors that `prepare` may set up.
constexpr int kLowestPrivateFd = 32;

Error execute(const std::vector<std::string>& command, const std::function<Status()>& prepare) {
  sigset_t none;
  ::sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  if (prepare) TRY(prepare());
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (const std::string& word : command) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);
  ::execvp(arguments.front(), arguments.data());
  return fail(errno).within("cannot run " + quote(command.front()));
}

}  // namespace

Result<pid_t> start_process(const std::vector<std::string>& command,
                            const std::function<Status()>& prepare) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return fail_errno("cannot make a pipe");
  const Fd error_reader(ends[0]);
  Fd error_writer(::fcntl(Fd(ends[1]).get(), F_DUPFD_CLOEXEC, kLowestPrivateFd));

  const pid_t child = ::fork();
  if (child < 0) return fail_errno("cannot start a process");
  if (child == 0) {
    const Bytes error = wire::encode(execute(command, prepare));
    ::_exit(::write(error_writer.get(), error.data(), error.size()) < 0 ? 126 : 127);
  }
  error_writer.close();
  TRY_LET(encoded_error, read_all(error_reader.get(), kMiB));
  if (encoded_error.empty()) return child;
  wait_for_exit(child);
  return wire::Reader(bytes_of(encoded_error)).next<Error>();
}

int wait_for_exit(pid_t child) {
  int status = 0;
  while (::waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

Result<std::string> output_of(const std::vector<std::string>& command) {
  TRY_LET(ends, make_socket_pair());
  TRY_LET(child, start_process(command, [&]() -> Status {
            for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) {
              if (::dup2(ends.second.get(), fd) < 0) return fail(errno);
            }
            return kDone;
          }));
  ends.second.close();
  auto output = read_all(ends.first.get(), kGiB);
  ends.first.close();
  if (wait_for_exit(child) == 0 || !output) return output;
  return Error{EIO, output->substr(0, output->find_last_not_of('\n') + 1)};
}

std::thread start_signalless_thread(std::function<void()> body) {
  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  std::thread thread(std::move(body));
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return thread;
}

std::string this_process() {
  std::array<char, HOST_NAME_MAX + 1> host{};
  ::gethostname(host.data(), HOST_NAME_MAX);
  return fmt::format("process {} on {}", ::getpid(), host.data());
}

ProcessId identify_process(pid_t pid) {
  // proc(5): after the name, which may hold anything, the 20th field is the start time.
  constexpr size_t kStartField = 19;
  const auto stat = read_file(fmt::format("/proc/{}/stat", pid), kMiB);
  if (!stat) return {pid, 0};
  const auto fields = split(std::string_view(*stat).substr(stat->rfind(')') + 2), ' ');
  if (fields.size() <= kStartField || fields.front() == "Z") return {pid, 0};
  return {pid, std::stoull(std::string(fields[kStartField]))};
}

bool is_running(ProcessId process) {
  if (process.pid == 0) return false;
  // Our child has ended only when it can be reaped: until then some thread of it lives on.
  const pid_t reaped = ::waitpid(process.pid, nullptr, WNOHANG);
  if (reaped >= 0) return reaped == 0;
  return process.started_ticks != 0 &&
         identify_process(process.pid).started_ticks == process.started_ticks;
}

bool is_dying(ProcessId process) {
  return is_running(process) && identify_process(process.pid).started_ticks == 0;
}

}  // namespace cistern
