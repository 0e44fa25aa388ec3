// A line on the terminal that shows the progress of a job's stage-in or drain.
#pragma once

#include <thread>

#include "common/control/client.hpp"

namespace cistern::bbctl {

/// While it lives, a thread of its own asks the coordinator every second and repaints the line. It
/// shows nothing unless standard error is a terminal and the wait takes over a second.
/// `coordinator` must outlive it.
class Progress {
 public:
  Progress(const Client& coordinator, uint32_t job);

 private:
  std::jthread painter_;
};

}  // namespace cistern::bbctl
