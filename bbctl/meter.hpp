// A progress bar on the terminal, for work that this process does itself.
#pragma once

#include <string>

#include "common/async/clock.hpp"

namespace cistern::bbctl {

/// Shows nothing unless standard error is a terminal and the work takes over 250 ms. The bar is
/// erased when the object is destroyed.
class Meter {
 public:
  Meter(std::string label, uint64_t total_bytes);
  Meter(const Meter&) = delete;
  Meter& operator=(const Meter&) = delete;
  ~Meter();

  /// Counts `bytes` more as done, and repaints the bar if that is due.
  void advance(uint64_t bytes);

 private:
  std::string label_;
  uint64_t total_bytes_;
  uint64_t done_bytes_ = 0;
  Instant next_paint_;
  bool painted_ = false;
};

}  // namespace cistern::bbctl
