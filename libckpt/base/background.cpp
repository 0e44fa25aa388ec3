#include "libckpt/base/background.hpp"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>

#include "common/system/process.hpp"

namespace cistern::ckpt {
namespace {

/// Counts the jobs of the whole process. It has no destructor, so it outlives exit().
struct Unfinished {
  std::atomic<int> jobs = 0;
  /// A forked child has the count, but none of the threads.
  pid_t process = ::getpid();
};

Unfinished& unfinished() {
  static Unfinished count;
  return count;
}

void await_all_jobs() {
  if (unfinished().process != ::getpid()) return;
  while (const int jobs = unfinished().jobs) unfinished().jobs.wait(jobs);
}

Status run(const std::function<Status()>& job) {
  try {
    return job();
  } catch (const std::exception& error) {
    return Error{EIO, error.what()};
  }
}

}  // namespace

Background::~Background() {
  if (!thread_.joinable()) return;
  std::ignore = finish();
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void Background::start(std::function<Status()> job) {
  if (!thread_.joinable()) {
    [[maybe_unused]] static const int registered = std::atexit(await_all_jobs);
    thread_ = start_signalless_thread([this] { serve(); });
    const sched_param none{};
    ::pthread_setschedparam(thread_.native_handle(), SCHED_BATCH, &none);
  }
  {
    const std::scoped_lock lock(mutex_);
    invariant(!job_, "a background thread has one job at a time");
    job_ = std::move(job);
    ++unfinished().jobs;
  }
  changed_.notify_all();
}

bool Background::is_busy() {
  const std::scoped_lock lock(mutex_);
  return static_cast<bool>(job_);
}

Status Background::finish() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return !job_; });
  return std::exchange(result_, kDone);
}

void Background::serve() {
  std::unique_lock lock(mutex_);
  for (;;) {
    changed_.wait(lock, [this] { return job_ || stopping_; });
    if (!job_) return;
    lock.unlock();
    Status result = run(job_);
    lock.lock();
    result_ = std::move(result);
    job_ = nullptr;
    --unfinished().jobs;
    unfinished().jobs.notify_all();
    changed_.notify_all();
  }
}

}  // namespace cistern::ckpt
