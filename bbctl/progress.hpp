// A line on the terminal that shows how staging goes, for as long as this object lives.
#pragma once

#include <thread>

#include "common/control/client.hpp"

namespace cistern::bbctl {

/// Shows nothing unless standard error is a terminal and the wait is long.
class Progress {
 public:
  Progress(const Client& coordinator, uint32_t job);

 private:
  std::jthread painter_;
};

}  // namespace cistern::bbctl
