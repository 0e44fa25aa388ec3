// The coroutine type in which protocol logic is written.
//
// A Task knows no event loop: it is resumed by the clock, disk and transport that it was given, so
// the same code runs under Asio, in a blocking client and over fakes. A task and all that it
// touches are used by one thread at a time.
//
// Two rules keep coroutines sound. No lambda is a coroutine, since its captures die before its
// frame. And no struct or owning lambda is built inside a co_await expression, which GCC before
// 12.3 destroys twice: give it a name first.
#pragma once

#include <coroutine>
#include <exception>
#include <optional>
#include <utility>

#include "common/base/result.hpp"

namespace cistern {
namespace detail {

template <class T>
struct Returned {
  std::optional<T> value;
  void return_value(T returned) { value.emplace(std::move(returned)); }
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): the task has returned.
  T take() { return std::move(*value); }
};

template <>
struct Returned<void> {
  void return_void() {}
  void take() {}
};

}  // namespace detail

/// Starts when it is awaited, so it may borrow its arguments from a caller that awaits it at once.
template <class T = void>
class [[nodiscard]] Task {
 public:
  struct promise_type;
  using Handle = std::coroutine_handle<promise_type>;

  struct ResumeCaller : std::suspend_always {
    std::coroutine_handle<> await_suspend(Handle self) noexcept { return self.promise().caller; }
  };

  struct promise_type : detail::Returned<T> {
    std::coroutine_handle<> caller = std::noop_coroutine();
    std::exception_ptr exception;

    Task get_return_object() { return Task(Handle::from_promise(*this)); }
    std::suspend_always initial_suspend() noexcept { return {}; }
    ResumeCaller final_suspend() noexcept { return {}; }
    void unhandled_exception() { exception = std::current_exception(); }
  };

  Task(Task&& other) noexcept : handle_(std::exchange(other.handle_, {})) {}
  ~Task() {
    if (handle_) handle_.destroy();
  }

  struct Awaiter {
    Handle handle;

    [[nodiscard]] bool await_ready() const { return false; }
    /// A task that never waits returns here, so a long loop of such tasks uses no stack.
    bool await_suspend(std::coroutine_handle<> caller) {
      handle.resume();
      handle.promise().caller = caller;
      return !handle.done();
    }
    T await_resume() {
      if (handle.promise().exception) std::rethrow_exception(handle.promise().exception);
      return handle.promise().take();
    }
  };
  /// The task is not its own awaiter, since GCC 11 cannot await one that has a name.
  Awaiter operator co_await() const { return {handle_}; }

 private:
  explicit Task(Handle handle) : handle_(handle) {}
  Handle handle_;
};

/// A task that can fail.
template <class T = Done>
using Async = Task<Result<T>>;

/// Starts a task that nobody awaits. It must own its arguments; Gate tells when it has ended.
void detach(Task<> task);

/// Runs a task whose every wait blocks the thread (see InlinePool and BlockingPoller).
template <class T>
T run_blocking(Task<T> task) {
  auto awaiter = task.operator co_await();
  invariant(!awaiter.await_suspend(std::noop_coroutine()), "a blocking task must not suspend");
  return awaiter.await_resume();
}

}  // namespace cistern
