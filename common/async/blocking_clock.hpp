// A Clock for programs that have no event loop, such as bbctl and the ranks that use libckpt.
#pragma once

#include "common/async/clock.hpp"
#include "common/base/result.hpp"

namespace cistern {

/// Only tells the time: post() and after() abort the program. Where every wait blocks the thread
/// (see InlinePool), each task ends before the next starts, so no task needs those two calls.
class BlockingClock final : public Clock {
 public:
  [[nodiscard]] Instant now() const override { return std::chrono::steady_clock::now(); }
  [[nodiscard]] int64_t wall_ns() const override {
    return Duration(std::chrono::system_clock::now().time_since_epoch()).count();
  }

  void post(std::function<void()> /*action*/) override { refuse(); }
  TimerId after(Duration /*delay*/, std::function<void()> /*action*/) override {
    refuse();
    return {};
  }
  void cancel(TimerId /*timer*/) override {}

 private:
  static void refuse() { invariant(false, "a blocking task waits for no other"); }
};

}  // namespace cistern
