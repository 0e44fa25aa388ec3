// The seam through which a task makes blocking calls without blocking its loop.
#pragma once

#include <functional>
#include <optional>

#include "common/async/task.hpp"

namespace cistern {

class Pool {
 public:
  virtual ~Pool() = default;

  /// Runs `work`, which may touch nothing that the loop can change meanwhile, and returns its
  /// value.
  template <class Work>
  Task<std::invoke_result_t<Work>> run(Work work) {
    std::optional<std::invoke_result_t<Work>> value;
    // NOLINTNEXTLINE(misc-const-correctness): co_await changes it.
    Submission submission{{}, *this, [&] { value.emplace(work()); }};
    co_await submission;
    co_return std::move(*value);  // NOLINT(bugprone-unchecked-optional-access): the work has run.
  }

 protected:
  /// Returns true and resumes `caller` on the loop after the work, or does it now and returns
  /// false.
  virtual bool submit(const std::function<void()>& work, std::coroutine_handle<> caller) = 0;

 private:
  struct Submission : std::suspend_always {
    Pool& pool;
    std::function<void()> work;
    bool await_suspend(std::coroutine_handle<> caller) { return pool.submit(work, caller); }
  };
};

/// Does the work on the calling thread, for programs that have no loop.
class InlinePool final : public Pool {
  bool submit(const std::function<void()>& work, std::coroutine_handle<> /*caller*/) override {
    work();
    return false;
  }
};

}  // namespace cistern
