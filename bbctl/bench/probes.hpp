// The probes of one `bbctl bench`, as it sees them.
#pragma once

#include <sys/types.h>

#include <vector>

#include "bbctl/bench/steps.hpp"
#include "common/system/posix.hpp"

namespace cistern::bbctl::bench {

/// They remove their files and end when this goes, or when this process dies.
class Probes {
 public:
  explicit Probes(std::vector<std::string> nodes) : nodes_(std::move(nodes)) {}
  Probes(const Probes&) = delete;
  Probes& operator=(const Probes&) = delete;
  ~Probes();

  /// In a job step, unless the one node is this machine.
  Status start(const std::vector<std::string>& devices);
  /// Each node's figure, once all have answered. An error names the first that failed.
  Result<std::vector<double>> take(const Order& order);

 private:
  [[nodiscard]] std::vector<std::string> command(const std::vector<std::string>& devices) const;
  Result<Answer> next_answer();

  std::vector<std::string> nodes_;
  pid_t pid_ = 0;
  Fd orders_;
  Fd answers_;
};

}  // namespace cistern::bbctl::bench
