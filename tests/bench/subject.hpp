// A checkpoint library, as far as the benchmark compares them.
#pragma once

#include <fmt/format.h>
#include <mpi.h>

#include <memory>
#include <span>
#include <string>

namespace bench {

class Subject {
 public:
  virtual ~Subject() = default;

  /// Returns when the program may change its state again.
  virtual void save(int version) = 0;
  /// Returns when that save is on backing storage, synced.
  virtual void await_drained() = 0;
  /// Returns when older versions are gone from there. It is not timed, nor is that for a baseline.
  virtual void tidy() = 0;
};

struct PeerSetup {
  /// Where the peer is installed.
  std::string prefix;
  std::string device;
  std::string destination;
  /// Whether it is to drain every save, or none.
  bool drains = false;
  std::span<char> state;
};

// The peers are loaded when they are used, so nothing needs them to build. Each runs without
// redundancy, as libckpt does, and otherwise with its defaults.
std::unique_ptr<Subject> open_scr(const PeerSetup& setup);
std::unique_ptr<Subject> open_veloc(const PeerSetup& setup);

inline void require(bool holds, std::string_view why) {
  if (holds) return;
  fmt::print(stderr, "bench: {}\n", why);
  MPI_Abort(MPI_COMM_WORLD, 1);
}

inline int my_rank() {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  return rank;
}

/// As a program with no library would.
void write_file(const std::string& path, std::span<const char> bytes, bool sync);
void read_file(const std::string& path, std::span<char> bytes);

}  // namespace bench
