// What docs/semantics.md promises is checked by a real job: four ranks, each on a node of its own.
//
// CHECK goes on after a failure, so no rank leaves the others waiting in a collective.
#pragma once

#include <fcntl.h>
#include <mpi.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <string>
#include <thread>

#include "common/system/posix.hpp"
#include "tests/catch.hpp"

namespace cistern::posix {

inline constexpr int kRanks = 4;

inline int my_rank() {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  return rank;
}

/// It naps, since MPI's own spinning would take the CPU from the workers.
inline void barrier() {
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Ibarrier(MPI_COMM_WORLD, &request);
  for (int done = 0; MPI_Test(&request, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS && done == 0;) {
    std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
}

/// One rank acts, and all then know that it has.
template <class Action>
void on(int rank, Action action) {
  if (my_rank() == rank) action();
  barrier();
}

inline int sum_over_ranks(int value) {
  barrier();
  MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  return value;
}

/// The errno of a call, or 0.
inline int error_of(int64_t returned) { return returned < 0 ? errno : 0; }

inline Fd open_at(const std::string& path, int flags) {
  return Fd(::open(path.c_str(), flags, 0644));
}

inline void put(const std::string& path, std::string_view text) {
  CHECK(write_at(open_at(path, O_WRONLY | O_CREAT | O_TRUNC).get(), 0, bytes_of(text)));
}

inline std::string get(int fd, size_t limit = 1 << 16) {
  std::string text(limit, '\0');
  const auto length = read_at(fd, 0, std::as_writable_bytes(std::span(text)));
  return length ? text.substr(0, *length) : length.error().message;
}

/// A new directory in the buffer. It is made by rank 1, so it is remote to most and not the
/// leader's.
struct InBuffer {
  InBuffer() {
    static int made = 0;
    directory = environment_variable("BB_JOB") + "/test" + std::to_string(++made);
    on(1, [&] { CHECK(::mkdir(directory.c_str(), 0755) == 0); });
  }
  InBuffer(const InBuffer&) = delete;
  InBuffer& operator=(const InBuffer&) = delete;
  ~InBuffer() {
    barrier();
    on(2, [&] { CHECK(remove_all(directory)); });
  }

  [[nodiscard]] std::string at(const std::string& name) const { return directory + "/" + name; }

  std::string directory;
};

}  // namespace cistern::posix
