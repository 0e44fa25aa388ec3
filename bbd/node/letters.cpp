#include "bbd/node/letters.hpp"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "common/account.hpp"
#include "common/posix.hpp"
#include "common/process.hpp"
#include "common/text.hpp"
#include "common/wire.hpp"

namespace cistern::node {
namespace {

constexpr Duration kAppendPatience = 10s;

/// A process that storage keeps waiting may outlive SIGKILL for long.
Task<> reap(Clock& clock, pid_t child) {
  while (::waitpid(child, nullptr, WNOHANG) == 0) co_await sleep_for(clock, 1s);
}

}  // namespace

Async<> append_as_owner(Clock& clock, const Letter& letter) {
  CO_TRY_LET(input, open_memory("cistern-letter"));
  CO_TRY(write_at(input.get(), 0, wire::encode(letter)));
  CO_TRY_LET(child, start_process({sibling_program("bbd"), kAppendOption}, [&]() -> Status {
               return ::dup2(input.get(), STDIN_FILENO) < 0 ? Status(fail(errno)) : kDone;
             }));
  int status = 0;
  for (const Instant deadline = clock.now() + kAppendPatience;
       ::waitpid(child, &status, WNOHANG) == 0; co_await sleep_for(clock, 5ms)) {
    if (clock.now() < deadline) continue;
    ::kill(child, SIGKILL);
    detach(reap(clock, child));
    co_return fail(ETIMEDOUT).within(quote(letter.path));
  }
  if (status == 0) co_return kDone;
  co_return fail(WIFEXITED(status) ? WEXITSTATUS(status) : EINTR).within(quote(letter.path));
}

/// The file is never made here, and never waited for if it is a pipe.
Status append_letter() {
  TRY_LET(input, read_all(STDIN_FILENO, kGiB));
  TRY_LET(letter, wire::decode<Letter>(bytes_of(input)));
  const Owner owner = letter.owner;
  TRY_LET(groups, groups_or_own(letter.groups, owner.uid, owner.gid));
  TRY(become_user(owner.uid, owner.gid, groups));
  TRY_LET(file, open_file(letter.path, O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY));
  const ssize_t written = ::write(file.get(), letter.text.data(), letter.text.size());
  // A network file system may report a full disk only at close.
  if (written < 0 || ::close(file.release()) != 0) return fail(errno);
  return std::cmp_equal(written, letter.text.size()) ? Status(kDone) : fail(ENOSPC);
}

}  // namespace cistern::node
