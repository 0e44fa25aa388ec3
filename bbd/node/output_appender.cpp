#include "bbd/node/output_appender.hpp"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "common/base/text.hpp"
#include "common/encoding/wire.hpp"
#include "common/system/account.hpp"
#include "common/system/posix.hpp"
#include "common/system/process.hpp"

namespace cistern::node {
namespace {

constexpr Duration kAppendTimeout = 10s;

/// A process that storage keeps waiting may outlive SIGKILL for long.
Task<> reap(Clock& clock, pid_t child) {
  while (::waitpid(child, nullptr, WNOHANG) == 0) co_await sleep_for(clock, 1s);
}

}  // namespace

Async<> append_as_owner(Clock& clock, const AppendCommand& append) {
  CO_TRY_LET(input, open_memory("cistern-append"));
  CO_TRY(write_at(input.get(), 0, wire::encode(append)));
  CO_TRY_LET(child, start_process({sibling_program("bbd"), kAppendOption}, [&]() -> Status {
               return ::dup2(input.get(), STDIN_FILENO) < 0 ? Status(fail(errno)) : kDone;
             }));
  int status = 0;
  for (const Instant deadline = clock.now() + kAppendTimeout;
       ::waitpid(child, &status, WNOHANG) == 0; co_await sleep_for(clock, 5ms)) {
    if (clock.now() < deadline) continue;
    ::kill(child, SIGKILL);
    detach(reap(clock, child));
    co_return fail(ETIMEDOUT).within(quote(append.path));
  }
  if (status == 0) co_return kDone;
  co_return fail(WIFEXITED(status) ? WEXITSTATUS(status) : EINTR).within(quote(append.path));
}

/// The file is never made here, and never waited for if it is a pipe.
Status append_output() {
  TRY_LET(input, read_all(STDIN_FILENO, kGiB));
  TRY_LET(append, wire::decode<AppendCommand>(bytes_of(input)));
  const Owner owner = append.owner;
  TRY_LET(groups, groups_or_own(append.groups, owner.uid, owner.gid));
  TRY(become_user(owner.uid, owner.gid, groups));
  TRY_LET(file, open_file(append.path, O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY));
  const ssize_t written = ::write(file.get(), append.text.data(), append.text.size());
  // A network file system may report a full disk only at close.
  if (written < 0 || ::close(file.release()) != 0) return fail(errno);
  return std::cmp_equal(written, append.text.size()) ? Status(kDone) : fail(ENOSPC);
}

}  // namespace cistern::node
