// bb-worker, the process that serves one node's share of one buffer. bbd starts it, and it runs as
// the job's user. worker.hpp is its top-level object.
#include <sodium.h>

#include <csignal>
#include <cstdio>

#include "bbd/worker/fabric/fabric_transport.hpp"
#include "bbd/worker/worker.hpp"
#include "common/runtime/log.hpp"
#include "common/system/account.hpp"

namespace cistern::worker {
namespace {

Result<Launch> read_launch() {
  const Fd source(kLaunchFd);
  TRY_LET(bytes, read_all(source.get(), kGiB));
  return wire::decode<Launch>(bytes_of(bytes));
}

/// `bb-worker --probe SOURCE PROVIDER INTERFACE...` opens the fabric as a worker would, and prints
/// a line for each field of a FabricUse.
Status probe(std::span<char*> words) {
  // The probe does not run as root, to whom no limit on locked memory applies.
  constexpr uid_t kNobody = 65'534;
  if (sodium_init() < 0) return fail(EIO, "libsodium cannot start");
  TRY(become_user(kNobody, kNobody, {}));
  const FabricConfig config{words[1], {words.begin() + 2, words.end()}};
  TRY_LET(used, fabric::try_fabric(config, words[0]));
  fmt::print("{}\n{}\n{}", used.rails, used.provider, used.unused_rdma);
  return kDone;
}

int run(std::span<char*> arguments) {
  if (arguments.size() >= 4 && arguments[1] == std::string_view("--probe")) {
    const Status probed = probe(arguments.subspan(2));
    if (!probed) fmt::print(stderr, "{}\n", probed.error().message);
    return probed ? 0 : 1;
  }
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
  const Owner owner = launch->assignment.owner;
  if (const Status became = become_user(owner.uid, owner.gid, launch->groups); !became) {
    log::warn("{}", became.error().message);
    return 1;
  }
  const auto loop = Loop::create();
  Worker worker(*loop, std::move(*launch));
  loop->post([&] { worker.start(); });
  loop->run();
  return 0;
}

}  // namespace
}  // namespace cistern::worker

int main(int argc, char** argv) try {
  return cistern::worker::run({argv, static_cast<size_t>(argc)});
} catch (const std::exception& error) {
  std::fprintf(stderr, "bb-worker: %s\n", error.what());
  return 1;
}
