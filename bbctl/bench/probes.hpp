// Starts and drives the *probes* of `bbctl bench`: the processes, one on each node, that do the
// I/O.
#pragma once

#include <sys/types.h>

#include <vector>

#include "bbctl/bench/steps.hpp"
#include "common/system/posix.hpp"

namespace cistern::bbctl::bench {

/// One measurement owns one. The probes remove their files and exit when it is destroyed, or when
/// this process dies.
class Probes {
 public:
  explicit Probes(std::vector<std::string> nodes) : nodes_(std::move(nodes)) {}
  Probes(const Probes&) = delete;
  Probes& operator=(const Probes&) = delete;
  ~Probes();

  /// Starts the probes in a job step, or directly if the only node is this machine. Call it once,
  /// first. If `devices` is not empty, they measure those directories in place of the buffer's own.
  Status start(const std::vector<std::string>& devices);
  /// Has every node take a step, and returns their figures once all have answered. An error names
  /// the first node that failed.
  Result<std::vector<double>> run_step(const StepRequest& request);

 private:
  [[nodiscard]] std::vector<std::string> command(const std::vector<std::string>& devices) const;
  Result<Answer> next_answer();

  std::vector<std::string> nodes_;
  pid_t pid_ = 0;
  Fd requests_;
  Fd answers_;
};

}  // namespace cistern::bbctl::bench
