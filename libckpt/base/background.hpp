// A thread of the library's own, which does one job at a time behind the application.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "common/base/result.hpp"

namespace cistern::ckpt {

/// The thread takes no signals, and waking it does not preempt the caller. A process that exits
/// first waits for all jobs, so a program that forgets to close loses nothing.
class Background {
 public:
  Background() = default;
  Background(const Background&) = delete;
  Background& operator=(const Background&) = delete;
  /// Waits for the job.
  ~Background();

  /// The last job must have been finished.
  void start(std::function<Status()> job);
  [[nodiscard]] bool is_busy();
  /// Waits for the job and returns its result, once; success if there is none.
  Status finish();

 private:
  void serve();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::function<Status()> job_;
  Status result_ = kDone;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace cistern::ckpt
