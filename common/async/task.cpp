#include "common/async/task.hpp"

namespace cistern {
namespace {

struct Detached {
  struct promise_type {
    Detached get_return_object() { return {}; }
    std::suspend_never initial_suspend() noexcept { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::terminate(); }
  };
};

Detached run_detached(Task<> task) { co_await task; }

}  // namespace

void detach(Task<> task) { run_detached(std::move(task)); }

}  // namespace cistern
