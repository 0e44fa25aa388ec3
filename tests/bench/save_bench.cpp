// Time blocked in ckpt_save, over a memcpy of the same bytes into touched memory.
//
//   save_bench [MIB_PER_RANK [ROUNDS]]
//
// The two take turns, on all ranks at once. A round lasts from the first rank's start to the last
// rank's end, by the one machine's clock, so ranks that wait for a core are counted in both.
#include <ckpt.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <string>
#include <vector>

namespace {

void require(bool holds, const char* why) {
  if (holds) return;
  fmt::print(stderr, "save_bench: {}\n", why);
  MPI_Abort(MPI_COMM_WORLD, 1);
}

void checked(int status) { require(status >= 0, ckpt_error()); }

double now_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

template <class Work>
double time_on_all_ranks(Work work) {
  MPI_Barrier(MPI_COMM_WORLD);
  const double start = now_seconds();
  work();
  std::array<double, 2> span{-start, now_seconds()};
  MPI_Allreduce(MPI_IN_PLACE, span.data(), 2, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return span[0] + span[1];
}

/// Prints a row, and returns the median.
double summarize(const char* label, std::vector<double> seconds) {
  const double first = seconds.front();
  std::ranges::sort(seconds);
  const double median = seconds[seconds.size() / 2];
  fmt::print("  {:<10} median {:6.1f} ms, range {:.1f} to {:.1f}, first {:.1f}\n", label,
             1e3 * median, 1e3 * seconds.front(), 1e3 * seconds.back(), 1e3 * first);
  return median;
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  const size_t mebibytes = argc > 1 ? std::stoul(argv[1]) : 256;
  const int rounds = argc > 2 ? std::stoi(argv[2]) : 11;
  require(mebibytes > 0 && rounds > 0, "usage: save_bench [MIB_PER_RANK [ROUNDS]]");
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);

  std::vector<char> state(mebibytes << 20U, 1);
  std::vector<char> copy(state.size(), 2);
  ckpt_t* ckpt = nullptr;
  checked(ckpt_open(MPI_COMM_WORLD, "bench", &ckpt));
  checked(ckpt_protect(ckpt, "state", state.data(), state.size()));
  checked(ckpt_restore(ckpt, nullptr));  // As any program does; the arena is faulted in here.

  std::vector<double> copies;
  std::vector<double> saves;
  for (int round = 0; round < rounds; ++round) {
    std::ranges::fill(state, static_cast<char>(round + rank));
    copies.push_back(
        time_on_all_ranks([&] { std::memcpy(copy.data(), state.data(), state.size()); }));
    saves.push_back(time_on_all_ranks([&] { checked(ckpt_save(ckpt, round)); }));
    checked(ckpt_wait(ckpt, CKPT_DRAINED));  // Or the drain would slow the next round's baseline.
  }
  std::ranges::fill(state, -1);
  checked(ckpt_restore(ckpt, nullptr));
  require(state == copy, "what was restored is not what was saved");
  checked(ckpt_close(ckpt));

  if (rank == 0) {
    fmt::print("{} ranks x {} MiB, {} rounds\n", ranks, mebibytes, rounds);
    const double baseline = summarize("memcpy", copies);
    const double blocked = summarize("ckpt_save", saves);
    fmt::print("blocked in ckpt_save / memcpy: {:.2f}\n", blocked / baseline);
  }
  MPI_Finalize();
  return 0;
}
