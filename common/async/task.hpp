// Task, the coroutine type in which protocol logic is written.
//
// A Task does not depend on any event loop. It is resumed by the clock, pool or transport that it
// waits for, so the same code runs under Asio, in a blocking client and over the tests' fakes. A
// task and all that it touches are used by one thread at a time.
//
// Follow two rules when writing coroutines. First, never make a lambda a coroutine, since its
// captures are destroyed before its frame is. Second, never construct a struct, or a lambda that
// owns something, inside a co_await expression, since GCC before 12.3 destroys it twice. Put it in
// a named variable first.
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

/// A coroutine that returns a T. It starts only when it is awaited. It may take arguments by
/// reference if its caller keeps them alive, which a caller that awaits it at once does.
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
    /// Runs the task until it first waits. If it ends without waiting, the caller is not suspended,
    /// so a long loop of such tasks does not grow the stack.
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

/// A task that returns a value or an error.
template <class T = Done>
using Async = Task<Result<T>>;

/// Starts a task that nobody awaits. The task must own its arguments, or they must outlive it. To
/// learn when it has ended, use Gate::spawn (sync.hpp) instead.
void detach(Task<> task);

/// Runs a task to its end on the calling thread, and returns its value. Each of the task's waits
/// must block the thread, as those of InlinePool and BlockingPoller do. Aborts if the task
/// suspends.
template <class T>
T run_blocking(Task<T> task) {
  auto awaiter = task.operator co_await();
  invariant(!awaiter.await_suspend(std::noop_coroutine()), "a blocking task must not suspend");
  return awaiter.await_resume();
}

}  // namespace cistern
