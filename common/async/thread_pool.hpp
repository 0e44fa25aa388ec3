// The interface through which a task makes a blocking call without blocking the event loop.
//
// The event loop (common/runtime/loop.hpp) makes and owns the real thread pools.
#pragma once

#include <functional>
#include <optional>

#include "common/async/task.hpp"

namespace cistern {

class ThreadPool {
 public:
  virtual ~ThreadPool() = default;

  /// Runs `work` and returns its value, which must not be void. The event loop goes on meanwhile,
  /// so `work` must not touch anything that another task can change.
  template <class Work>
  Task<std::invoke_result_t<Work>> run(Work work) {
    std::optional<std::invoke_result_t<Work>> value;
    // NOLINTNEXTLINE(misc-const-correctness): co_await changes it.
    Submission submission{{}, *this, [&] { value.emplace(work()); }};
    co_await submission;
    co_return std::move(*value);  // NOLINT(bugprone-unchecked-optional-access): the work has run.
  }

  /// How many cores run the work. Callers scale what they do at once by it.
  [[nodiscard]] virtual size_t cores() const { return 1; }

 protected:
  /// Either queues `work` and returns true, in which case `caller` is resumed on the event loop
  /// afterwards, or runs `work` at once and returns false.
  virtual bool submit(const std::function<void()>& work, std::coroutine_handle<> caller) = 0;

 private:
  struct Submission : std::suspend_always {
    ThreadPool& pool;
    std::function<void()> work;
    bool await_suspend(std::coroutine_handle<> caller) { return pool.submit(work, caller); }
  };
};

/// Runs the work on the calling thread, for programs that have no event loop.
class InlinePool final : public ThreadPool {
  bool submit(const std::function<void()>& work, std::coroutine_handle<> /*caller*/) override {
    work();
    return false;
  }
};

}  // namespace cistern
