// bb-worker: one node's share of one buffer, run by bbd as the job's user.
#include <sodium.h>
#include <sys/prctl.h>

#include <csignal>
#include <cstdio>

#include "bbd/runtime/log.hpp"
#include "bbd/worker/worker.hpp"

namespace cistern::worker {
namespace {

Result<Launch> read_launch() {
  const Fd source(kLaunchFd);
  TRY_LET(bytes, read_all(source.get(), kGiB));
  return wire::decode<Launch>(bytes_of(bytes));
}

int run() {
  // The user's other processes may not reach into this one, which alone enforces the capacity.
  ::prctl(PR_SET_DUMPABLE, 0);
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  raise_descriptor_limit();

  auto launch = read_launch();
  if (!launch || sodium_init() < 0) {
    std::fputs("bb-worker is started by bbd; to use a buffer without Slurm, see bbctl run\n",
               stderr);
    return 2;
  }
  log::start("bb-worker " + to_string(launch->assignment.id));
  const auto loop = Loop::create();
  Worker worker(*loop, std::move(*launch));
  worker.start();
  loop->run();
  return 0;
}

}  // namespace
}  // namespace cistern::worker

int main() { return cistern::worker::run(); }
