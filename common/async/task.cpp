#include "common/async/task.hpp"

namespace cistern {
namespace {

// NOLINTBEGIN(readability-convert-member-functions-to-static): the language calls them on an
// object.
struct Detached {
  struct promise_type {
    Detached get_return_object() { return {}; }
    std::suspend_never initial_suspend() noexcept { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::terminate(); }
  };
};
// NOLINTEND(readability-convert-member-functions-to-static)

Detached run_detached(Task<> task) { co_await task; }

}  // namespace

void detach(Task<> task) { run_detached(std::move(task)); }

}  // namespace cistern
