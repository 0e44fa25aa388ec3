// The real event loop, where other threads take its place.
#include "common/runtime/loop.hpp"

#include <thread>

#include "tests/catch.hpp"

namespace cistern {
namespace {

TEST_CASE("What is left for after a turn runs on its thread, while others can take turns") {
  const std::unique_ptr<Loop> loop = Loop::create();
  std::string order;
  std::thread::id runner;
  loop->dispatch([&] {
    loop->after_turn([&] {
      runner = std::this_thread::get_id();
      std::jthread([&] { loop->dispatch([&] { order += "other "; }); }).join();
      order += "after";
    });
    loop->dispatch([&] { order += "posted "; });
    order += "turn ";
  });
  CHECK(order == "turn posted other after");
  CHECK(runner == std::this_thread::get_id());
}

}  // namespace
}  // namespace cistern
