// A thread of the library's own, which runs one job at a time while the application goes on.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "common/base/result.hpp"

namespace cistern::ckpt {

/// The thread starts with the first job. It takes no signals, and waking it does not preempt the
/// caller. exit() waits for the jobs of all such threads, so a program that forgets to close its
/// checkpoint loses nothing.
class Background {
 public:
  Background() = default;
  Background(const Background&) = delete;
  Background& operator=(const Background&) = delete;
  /// Waits for the running job, if any.
  ~Background();

  /// Starts a job. The previous one must have ended.
  void start(std::function<Status()> job);
  [[nodiscard]] bool is_busy();
  /// Waits for the job and returns its result. With no job, or if called again, it returns success.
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
