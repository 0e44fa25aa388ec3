// The simulator's command line. Each run has a process of its own, which it never cleans up.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sodium.h>
#include <sys/resource.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <chrono>

#include "common/runtime/log.hpp"
#include "common/system/posix.hpp"
#include "common/system/process.hpp"
#include "tests/sim/scale.hpp"
#include "tests/sim/stories.hpp"

namespace cistern::sim {
namespace {

constexpr int kPassed = 0;
constexpr int kFailed = 1;
constexpr int kNoSuchStep = 2;

/// Backing storage is a real directory. In memory, its syncs take no time.
int run_apart(const std::string& replay, bool verbose, const std::function<bool()>& scenario) {
  std::string scratch = "/dev/shm/cistern-sim-XXXXXX";
  if (::mkdtemp(scratch.data()) == nullptr) throw std::runtime_error("/dev/shm cannot be written");
  std::fflush(stdout);
  const pid_t child = ::fork();
  if (child < 0) throw std::runtime_error("cannot fork");
  if (child == 0) {
    ::setenv("TMPDIR", scratch.c_str(), 1);
    if (!verbose) log::silence();
    try {
      ::_exit(scenario() ? kPassed : kNoSuchStep);
    } catch (const std::exception& error) {
      fmt::print(stderr, "{}\n", error.what());
      ::_exit(kFailed);
    }
  }
  const int status = wait_for_exit(child);
  std::ignore = remove_all(scratch);
  if (status == kPassed || status == kNoSuchStep) return status;
  fmt::print(stderr, "  failed with status {}; replay it with: simulate {}\n", status, replay);
  return kFailed;
}

int run_seeds(uint32_t first, uint32_t count, uint32_t seconds) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(seconds);
  uint32_t failures = 0;
  uint32_t seed = first;
  for (; seed - first < count && std::chrono::steady_clock::now() < deadline; ++seed) {
    const auto scenario = [seed] {
      // Simulated time passes for ever around a call that never returns.
      constexpr rlimit kCpuSeconds{30, 30};
      ::setrlimit(RLIMIT_CPU, &kCpuSeconds);
      run_seed(seed);
      return true;
    };
    if (run_apart(fmt::format("--seed {}", seed), count == 1, scenario) == kFailed) ++failures;
  }
  fmt::print("{} seeds from {}, {} failed\n", seed - first, first, failures);
  return failures == 0 ? kPassed : kFailed;
}

int sweep(uint32_t only) {
  uint32_t failures = 0;
  uint32_t step = std::max(only, 1U);
  for (int status = kPassed; status != kNoSuchStep && (only == 0 || step == only) && failures < 20;
       ++step) {
    for (const bool for_good : {false, true}) {
      status = run_apart(fmt::format("--sweep --step {}", step), only != 0,
                         [=] { return crash_at(step, for_good); });
      if (status == kFailed) ++failures;
    }
  }
  fmt::print("crashed up to step {}, {} failed\n", step - 2, failures);
  return failures == 0 ? kPassed : kFailed;
}

int compare(const std::vector<uint32_t>& sizes) {
  return run_apart(fmt::format("--scale {}", fmt::join(sizes, " ")), false, [&] {
    compare_sizes(sizes);
    return true;
  });
}

}  // namespace
}  // namespace cistern::sim

int main(int argc, char** argv) try {
  uint32_t seed = 1;
  uint32_t seeds = 1;
  uint32_t seconds = UINT32_MAX;
  uint32_t step = 0;
  bool sweep = false;
  std::vector<uint32_t> sizes;
  CLI::App app("Runs a buffer's real code under simulated faults. One seed or step shows its log.");
  app.add_option("--seed", seed, "The first seed");
  app.add_option("--seeds", seeds, "How many");
  app.add_option("--seconds", seconds, "Starts no seed after so long");
  app.add_flag("--sweep", sweep, "Crashes a node at each I/O step of one job in turn");
  app.add_option("--step", step, "At this one alone");
  app.add_option("--scale", sizes, "Compares the cost of one job on each of these numbers of nodes")
      ->check(CLI::Range(4, 4096));
  CLI11_PARSE(app, argc, argv);
  if (sodium_init() < 0) throw std::runtime_error("libsodium cannot start");
  if (!sizes.empty()) return cistern::sim::compare(sizes);
  return sweep ? cistern::sim::sweep(step) : cistern::sim::run_seeds(seed, seeds, seconds);
} catch (const std::exception& error) {
  std::fprintf(stderr, "simulate: %s\n", error.what());
  return 1;
}
