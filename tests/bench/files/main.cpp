// Times one use of a directory by all ranks, and prints the seconds. run.sh beside it takes the
// ratios.
#include <fcntl.h>
#include <fmt/format.h>
#include <mpi.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <chrono>
#include <random>
#include <thread>

#include "common/base/units.hpp"
#include "common/system/posix.hpp"
#include "tests/bench/files/raw_rma.hpp"

namespace cistern {
namespace {

struct Workload {
  std::string directory;
  /// Of transfers, files or reads, by each rank.
  size_t count = 0;
  size_t size = kMiB;
  bool direct = false;
  bool write_only = false;
  /// Random reads are within this many bytes.
  size_t span = 256 * kMiB;
  /// One file for all, in which the ranks take turns of so many transfers.
  size_t turn = 0;
  int rank = 0;
  int ranks = 1;
};

void require(bool holds) {
  if (!holds) throw std::system_error(errno, std::generic_category());
}

/// It naps, since MPI's own spinning would take the CPU from the ranks that still work.
void barrier() {
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Ibarrier(MPI_COMM_WORLD, &request);
  for (int done = 0; MPI_Test(&request, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS && done == 0;) {
    std::this_thread::sleep_for(std::chrono::microseconds(500));
  }
}

/// From a start together to the last rank's end.
double timed(const std::function<void()>& work) {
  barrier();
  const double start = MPI_Wtime();
  work();
  barrier();
  return MPI_Wtime() - start;
}

ByteSpan transfer_of(const Workload& load) {
  alignas(4096) static std::array<std::byte, kMiB> memory;
  memory.fill(std::byte{'x'});
  return ByteSpan(memory).first(load.size);
}

Fd open_data(const Workload& load, int flags) {
  const std::string path = fmt::format("{}/data{}", load.directory, load.turn > 0 ? 0 : load.rank);
  Fd file(::open(path.c_str(), flags | (load.direct ? O_DIRECT : 0), 0600));
  require(static_cast<bool>(file));
  return file;
}

off_t offset_of(const Workload& load, size_t number) {
  if (load.turn > 0) {
    const size_t turn =
        (number / load.turn * static_cast<size_t>(load.ranks)) + static_cast<size_t>(load.rank);
    number = (turn * load.turn) + (number % load.turn);
  }
  return static_cast<off_t>(number * load.size);
}

/// By default it opens for reading too, as IOR and MPI-IO do.
double write_data(const Workload& load) {
  const ByteSpan bytes = transfer_of(load);
  return timed([&] {
    const Fd file = open_data(load, (load.write_only ? O_WRONLY : O_RDWR) | O_CREAT);
    for (size_t number = 0; number < load.count; ++number) {
      require(::pwrite(file.get(), bytes.data(), bytes.size(), offset_of(load, number)) ==
              std::ssize(bytes));
    }
    require(::fsync(file.get()) == 0);
  });
}

double read_data(const Workload& load) {
  const ByteSpan bytes = transfer_of(load);
  return timed([&] {
    const Fd file = open_data(load, O_RDONLY);
    for (size_t number = 0; number < load.count; ++number) {
      require(::pread(file.get(), bytes.data(), bytes.size(), offset_of(load, number)) ==
              std::ssize(bytes));
    }
  });
}

double read_cold(const Workload& load) {
  ::posix_fadvise(open_data(load, O_RDONLY).get(), 0, 0, POSIX_FADV_DONTNEED);
  return read_data(load);
}

/// Touches each page of a mapping.
double read_mapped(const Workload& load) {
  return timed([&] {
    const size_t length = load.count * load.size;
    void* view = ::mmap(nullptr, length, PROT_READ, MAP_SHARED, open_data(load, O_RDONLY).get(), 0);
    require(view != MAP_FAILED);
    const std::span bytes(static_cast<const char*>(view), length);
    for (size_t at = 0; at < length; at += 4 * kKiB) require(bytes[at] == 'x');
    ::munmap(view, length);
  });
}

double cpu_seconds_of(pid_t process) {
  clockid_t clock{};
  timespec used{};
  require(::clock_getcpuclockid(process, &clock) == 0 && ::clock_gettime(clock, &used) == 0);
  return static_cast<double>(to_nanoseconds(used)) / 1e9;
}

/// The seconds that each took.
std::vector<double> read_at_random(const Workload& load) {
  const ByteSpan bytes = transfer_of(load);
  const Fd file = open_data(load, O_RDONLY | O_CREAT);
  std::minstd_rand random(1);
  std::vector<double> times(load.count);
  for (double& time : times) {
    const double start = MPI_Wtime();
    require(::pread(file.get(), bytes.data(), bytes.size(),
                    offset_of(load, random() % (load.span / load.size))) == std::ssize(bytes));
    time = MPI_Wtime() - start;
  }
  return times;
}

double slow_read(const Workload& load) {
  std::vector<double> times = read_at_random(load);
  std::ranges::sort(times);
  return times[times.size() * 99 / 100];
}

double for_each_file(const Workload& load, const std::function<bool(const char*)>& use) {
  return timed([&] {
    for (size_t number = 0; number < load.count; ++number) {
      require(use(fmt::format("{}/file.{}.{}", load.directory, load.rank, number).c_str()));
    }
  });
}

double create_files(const Workload& load) {
  const ByteSpan bytes = transfer_of(load);
  return for_each_file(load, [&](const char* path) {
    const Fd file(::open(path, O_WRONLY | O_CREAT | O_EXCL, 0600));
    return file && (bytes.empty() || write_at(file.get(), 0, bytes));
  });
}

double stat_files(const Workload& load) {
  std::this_thread::sleep_for(std::chrono::seconds(2));  // Or the kernel would answer by itself.
  struct stat found{};
  return for_each_file(load, [&](const char* path) { return ::stat(path, &found) == 0; });
}

int run(int argc, char** argv) {
  const std::map<std::string, double (*)(const Workload&)> uses{
      {"write", write_data},
      {"read", read_cold},
      {"reread", read_data},
      {"map", read_mapped},
      {"random", [](const Workload& load) { return timed([&] { read_at_random(load); }); }},
      {"slow-read", slow_read},
      {"create", create_files},
      {"stat", stat_files},
      {"unlink",
       [](const Workload& load) {
         return for_each_file(load, [](const char* path) { return ::unlink(path) == 0; });
       }},
      {"rma", [](const Workload& load) { return time_raw_rma(load.count); }}};
  Workload load;
  std::string use;
  bool own_directory = false;
  pid_t worker = 0;
  CLI::App app;
  app.add_option("USE", use)->required()->check(CLI::IsMember(uses));
  app.add_option("COUNT", load.count, "Of transfers, files or reads, by each rank")->required();
  app.add_option("--size", load.size, "Of each")->check(CLI::Range(size_t{0}, kMiB));
  app.add_option("--turn", load.turn, "Share one file, in turns of so many transfers");
  app.add_flag("--direct", load.direct, "Open with O_DIRECT");
  app.add_flag("--write-only", load.write_only, "Write through a descriptor that cannot read");
  app.add_option("--span", load.span, "Read at random within so many bytes");
  app.add_option("--cpu-with", worker, "Also print the CPU seconds of this process and that one");
  app.add_flag("--own-directory", own_directory, "Each rank makes its own");
  app.add_option("DIRECTORY", load.directory)->required();
  CLI11_PARSE(app, argc, argv);

  MPI_Comm_rank(MPI_COMM_WORLD, &load.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &load.ranks);
  if (own_directory) load.directory += fmt::format("/rank{}", load.rank);
  require(static_cast<bool>(make_directories(load.directory)));
  const auto cpu_seconds = [&] {
    return cpu_seconds_of(0) + (worker == 0 ? 0 : cpu_seconds_of(worker));
  };
  const double cpu_before = cpu_seconds();
  std::string figures = fmt::format("{:.7f}", uses.at(use)(load));
  if (worker != 0) figures += fmt::format(" {:.7f}", cpu_seconds() - cpu_before);
  if (load.rank == 0) fmt::print("{}\n", figures);
  return 0;
}

}  // namespace
}  // namespace cistern

int main(int argc, char** argv) try {
  MPI_Init(&argc, &argv);
  const int status = cistern::run(argc, argv);
  MPI_Finalize();
  return status;
} catch (const std::exception& error) {
  std::fprintf(stderr, "fs_bench: %s\n", error.what());
  return MPI_Abort(MPI_COMM_WORLD, 1);
}
